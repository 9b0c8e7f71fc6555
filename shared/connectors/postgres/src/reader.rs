//! PostgreSQL as a source.

use std::sync::Arc;

use cdm_base::{Result, fail, names};
use cdm_clock::Zone;
use cdm_rows::sql::{self, Dialect};
use cdm_rows::{Listed, Selection, Subject, TableName};
use cdm_sql::{Connection, Reader};
use cdm_stage::messages;
use cdm_stream::{Column, Emitter, Raw, Table, Type};

use crate::decode::Decoder;
use crate::hidden;
use crate::session::{Session, literal};
use crate::types::{self, PgType, Quirk};

const BEGIN: &str = "START TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY";

impl Dialect for Session {
    fn at_least(&self, column: &Column, value: Raw<'_>) -> Result<String> {
        let (name, least) = (self.expression(column), self.literal(column, value)?);
        Ok(match column.kind {
            Type::String(_) => format!(
                "{name}::text COLLATE \"C\" >= {least} OR {name} >= {least} OR octet_length({name}) <> {}",
                value.text().len()
            ),
            // A row with no date is as likely to be new as one with a null.
            Type::Date | Type::Timestamp | Type::TimestampTz => {
                format!("{name} >= {least} OR {name} = '-infinity'")
            }
            _ => format!("{name} >= {least}"),
        })
    }

    fn bucket(&self, column: &Column, count: u32) -> String {
        let value = match self.quote(&column.name) {
            // The text of an instant depends on the session's zone.
            name if column.kind == Type::TimestampTz => format!("({name} AT TIME ZONE 'UTC')"),
            name => name,
        };
        format!("(hashtext({value}::text COLLATE \"C\") & 2147483647) % {count}")
    }
}

impl Reader for Session {
    const SUBQUERY_LOSES_ORDER: bool = false;
    const READS_UNCOMMITTED: bool = false;

    /// An enum, an address or an interval travels as text, and has an order of its own.
    fn can_bound(&self, column: &Column) -> bool {
        let is_text = |native: &str| native == "text" || native.starts_with("character");
        !matches!(column.kind, Type::String(_)) || types::native(column).is_some_and(is_text)
    }

    fn writers(&mut self) -> Result<cdm_rows::Writers> {
        self.open_transactions()
    }

    fn list(&mut self, every_schema: bool) -> Result<Vec<Listed>> {
        self.tables(every_schema)
    }

    fn default_schema(&mut self) -> Result<Option<String>> {
        Ok(self.value("SELECT current_schema()")?.filter(|schema| !schema.is_empty()))
    }

    fn may_read(&mut self, name: &TableName) -> Result<bool> {
        let Some(relation) = self.relation(name)? else { return Ok(false) };
        Ok(self.forbidden_columns(&relation)?.len() < self.attributes(&relation)?.len())
    }

    fn exclude(&mut self, names: &[TableName]) {
        self.excluded = names.to_vec();
    }

    fn set_up(&mut self, zone: Option<Zone>, visible_only: bool) -> Result<()> {
        self.settings.set_zone(zone);
        self.settings.sees_all_rows = !visible_only;
        self.apply_settings()
    }

    fn describe(&mut self, selection: &Selection) -> Result<Table> {
        let mut table = match &selection.subject {
            Subject::Table(name) => self.describe_table(name, selection)?,
            Subject::Query(_) => self.describe_query(&selection.subject)?,
        };
        if !selection.visible_only {
            self.check_policies(&selection.subject)?;
        }
        self.check_large_objects(&mut table, selection)?;
        // Its text may be no UTF-8, and so could not be made bytes later.
        for name in selection.as_bytes.iter().filter(|_| self.is_sql_ascii) {
            if let Some(column) = table.position(name).map(|at| &mut table.columns[at])
                && matches!(column.kind, Type::String(_))
            {
                column.kind = Type::Bytes;
            }
        }
        Ok(table)
    }

    fn schema(&mut self, scope: &cdm_rows::Scope<'_>) -> Result<Option<cdm_schema::Schema>> {
        if self.settings.is_dws { Ok(None) } else { self.read_schema(scope).map(Some) }
    }

    fn own_rows(&self, name: &TableName) -> Option<String> {
        let apart: Vec<String> = self.read_apart.get(name)?.iter().map(u32::to_string).collect();
        Some(format!("tableoid <> ALL ('{{{}}}'::oid[])", apart.join(",")))
    }

    fn changes(&mut self) -> Option<&mut dyn cdm_rows::changes::ChangeLog> {
        Some(self)
    }

    fn estimate(&mut self, name: &TableName) -> Option<u64> {
        self.relation(name).ok()??.rows
    }

    fn sample(&mut self, name: &TableName, rows: &sql::Rows, wanted: u64) -> Result<Option<sql::Rows>> {
        const MOST_PERCENT: f64 = 10.0;
        let relation = self.relation(name)?.filter(|relation| relation.is_table && self.version >= 90500);
        Ok(relation.map(|relation| {
            let percent = (100.0 * wanted as f64 / relation.rows.unwrap_or(1) as f64).min(MOST_PERCENT);
            rows.clone().over(format!("{} TABLESAMPLE SYSTEM ({percent})", self.table(name)))
        }))
    }

    fn open_snapshot(&mut self, subjects: &[Subject], more: usize) -> Result<Vec<Self>> {
        let mut tables = Vec::new();
        for subject in subjects {
            if let Subject::Table(name) = subject {
                tables.extend(self.relation(name)?.map(|relation| (name, relation)));
            }
        }
        let mut begin = BEGIN.to_string();
        for (name, relation) in tables.iter().filter(|(_, relation)| relation.is_table) {
            // TRUNCATE empties a table even for an older snapshot, so the locks come before it.
            if self.value(&format!("SELECT has_table_privilege({}::oid, 'SELECT')", relation.oid))?.as_deref()
                == Some("t")
            {
                begin += &format!("; LOCK TABLE {} IN ACCESS SHARE MODE", self.table(name));
            }
        }
        self.divide_families(&tables)?;
        self.execute(&begin)?;
        if more == 0 {
            return Ok(Vec::new());
        }
        if self.settings.is_dws {
            messages::warn("DWS cannot share a snapshot between connections, so one connection reads");
            return Ok(Vec::new());
        }
        let snapshot = literal(&self.value("SELECT pg_export_snapshot()")?.unwrap_or_default());
        let join = |_| {
            let mut other = Self::open(&self.settings)?;
            other.execute(&format!("{BEGIN}; SET TRANSACTION SNAPSHOT {snapshot}"))?;
            Ok(other)
        };
        (0..more).map(join).collect()
    }

    fn expression(&self, column: &Column) -> String {
        if hidden::is_large_object(column) {
            return format!("lo_get({})", self.quote(&column.name));
        }
        let cast = match types::native(column).map(PgType::parse) {
            Some(PgType { quirk: Quirk::Money, dimensions: 0, .. }) => "::numeric",
            Some(PgType { quirk: Quirk::Money, .. }) => "::numeric[]",
            _ => "",
        };
        format!("{}{cast}", self.quote(&column.name))
    }

    fn literal(&self, column: &Column, value: Raw<'_>) -> Result<String> {
        match &column.kind {
            Type::Bytes => Ok(format!("decode({}, 'base64')", literal(&value.text()))),
            Type::Json | Type::List(_) => fail!("column {:?} has no order to go by", column.name),
            _ => Ok(literal(&value.text())),
        }
    }

    fn stream(&mut self, select: &str, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()> {
        let mut decoder = Decoder::new(table, self.settings.encoding.filter(|_| self.is_sql_ascii));
        self.copy_out(select, |line| decoder.row(line, out))?;
        decoder.flush(out)
    }
}

impl Session {
    fn describe_table(&mut self, name: &TableName, selection: &Selection) -> Result<Table> {
        let Some(relation) = self.relation(name)? else {
            let known = self.tables(name.schema.is_some())?;
            let known: Vec<String> = known.iter().map(|table| table.name.to_string()).collect();
            fail!("no such table{}", names::hint(&name.to_string(), known.iter().map(String::as_str)));
        };
        let columns = self.attributes(&relation)?.into_iter().map(|attribute| attribute.column).collect();
        let key = self.unique_indexes(&relation)?.into_iter().find(|index| index.is_primary);
        let mut table = Table {
            key: key.map(|index| index.columns).unwrap_or_default(),
            ..Table::new(&name.name, columns)
        };
        self.check_columns(&relation, &mut table, selection)?;
        self.read_counters(&relation, &mut table, selection.visible_only)?;
        Ok(table)
    }

    fn describe_query(&mut self, query: &Subject) -> Result<Table> {
        // The driver keeps statements of its own for looking up types.
        let pinned = self.pinned()?;
        let session = pinned.as_ref().unwrap_or(self);
        let statement =
            session.wait(session.client.prepare(&format!("SELECT * FROM {}", sql::subject(self, query))))?;
        drop(pinned);
        let mut columns = Vec::new();
        for column in statement.columns() {
            let spelled = self.value(&format!(
                "SELECT format_type({}, {})",
                column.type_().oid(),
                column.type_modifier()
            ))?;
            columns.push(types::column(column.name(), &self.resolve(&spelled.unwrap_or_default())?.0));
        }
        Ok(Table::new("", columns))
    }
}
