//! Reads tables and queries in one transaction.

use std::sync::Arc;

use cdm_base::{Context, Result, fail};
use cdm_rows::sql::{self, Dialect};
use cdm_rows::{CursorBound, Listed, RowSource, Scope, Selection, Subject, TableName, parallel};
use cdm_schema::Schema;
use cdm_stage::messages;
use cdm_stream::{Column, Emitter, Raw, SchemaLine, Shard, Table, Type, Value, temporal};
use chrono::Timelike;

use crate::api::Lookup;
use crate::catalog::Relation;
use crate::product::Product;
use crate::schema;
use crate::select::Rows;
use crate::session::Session;
use crate::settings::Settings;
use crate::slot::{Slot, Wire};
use crate::worker::Worker;
use crate::write::is_scratch;

pub struct Source {
    settings: Arc<Settings>,
    product: &'static dyn Product,
    main: Worker<Session>,
    /// `None` until the transaction has begun.
    others: Option<Vec<Worker<Session>>>,
    /// Each subject as it was typed, and as it was found.
    described: Vec<(Subject, Subject, Relation)>,
}

/// A statement, and how to read its result.
struct Part {
    sql: String,
    slots: Vec<Slot>,
    share: Option<(Shard, usize)>,
}

impl Source {
    pub fn open(settings: Settings) -> Result<Self> {
        let settings = Arc::new(settings);
        let mut main = Worker::start(settings.clone(), |session| session)?;
        let product = main.call(|session| Ok(session.product))?;
        Ok(Self { settings, product, main, others: None, described: Vec::new() })
    }

    fn found(&mut self, selection: &Selection) -> Result<(Subject, Relation)> {
        if let Some((_, found, relation)) =
            self.described.iter().find(|(typed, ..)| *typed == selection.subject)
        {
            return Ok((found.clone(), relation.clone()));
        }
        let has_sql = selection.condition.is_some() || matches!(selection.subject, Subject::Query(_));
        if let Some(zone) = selection.clock.and_then(|clock| clock.given_zone())
            && self.settings.zone.set((zone, has_sql)).is_ok()
        {
            self.main.call(|session| session.set_zone())?;
        }
        let own = selection.clone();
        let (found, relation) = self.main.call(move |session| describe(session, &own))?;
        self.described.push((selection.subject.clone(), found.clone(), relation.clone()));
        Ok((found, relation))
    }

    /// Gives `more` further connections that see the same rows, or none.
    fn begin(&mut self, more: usize) -> Result<Vec<Worker<Session>>> {
        let sharing = self.product.share_snapshot().filter(|_| more > 0 && self.settings.wants_snapshot);
        let snapshot = self.main.call(move |session| {
            begin(session)?;
            Ok(sharing.map(|(export, _)| session.value(export, &[])).transpose()?.flatten())
        })?;
        if more > 0 && self.settings.wants_snapshot && snapshot.is_none() {
            messages::warn(
                "connections to this database cannot share a snapshot, so one reads it; \
                 if nothing writes meanwhile, snapshot=false in the location lets all read",
            );
            return Ok(Vec::new());
        }
        let join = sharing.zip(snapshot).map(|((_, import), id)| import.replace("{}", &id));
        let connect = |_| {
            let (mut other, join) = (Worker::start(self.settings.clone(), |session| session)?, join.clone());
            other.call(move |session| {
                begin(session)?;
                Ok(join.map(|join| session.execute(&join)).transpose()?)
            })?;
            Ok(other)
        };
        (0..more).map(connect).collect()
    }
}

/// It is never committed.
fn begin(session: &Session) -> Result<()> {
    if session.has_transactions {
        session.product.begin_reading(session).context("beginning the transaction")?;
    }
    Ok(())
}

/// The line feed ends a comment, in case the driver adds to the text.
fn alone(query: &str) -> String {
    format!("{}\n", sql::without_semicolon(query))
}

fn describe(session: &Session, selection: &Selection) -> Result<(Subject, Relation)> {
    session.product.check_sql(session, selection.condition.as_deref().unwrap_or_default())?;
    let typed = match &selection.subject {
        Subject::Table(typed) => typed,
        Subject::Query(query) => {
            session.product.check_sql(session, query)?;
            if !selection.visible_only {
                session.check_query_sees_all(&alone(query))?;
            }
            return Ok((selection.subject.clone(), session.describe_query(&alone(query))?));
        }
    };
    let full = session.in_full(typed);
    let name = match session.find(typed)? {
        Some(name) => name,
        None => match session.find_loosely(&full)? {
            Some(name) => name,
            // A public synonym is in no schema's list.
            None => {
                let bare = TableName { schema: typed.schema.as_ref().and(full.schema), name: full.name };
                return match session.describe_table(&bare) {
                    Err(error) if !error.is_temporary() => Err(session.missing(typed)),
                    relation => Ok((Subject::Table(bare), relation?)),
                };
            }
        },
    };
    if !selection.visible_only {
        session.check_sees_all(&name)?;
    }
    let relation = session.describe_table(&name)?;
    Ok((Subject::Table(name), relation))
}

fn list(session: &Session, schema: Option<&str>) -> Result<Vec<Listed>> {
    let wanted = match schema {
        None => session.default_schema.as_deref(),
        Some(pattern) => Some(pattern).filter(|pattern| !pattern.contains('*')),
    };
    let mut entries = session.entries(wanted, None)?;
    entries.retain(|entry| {
        let is_wanted =
            wanted.is_none() || entry.name.schema.is_none() || entry.name.schema.as_deref() == wanted;
        entry.is_table
            && is_wanted
            && !is_scratch(&entry.name.name)
            && entry.name.name != cdm_rows::apply::POSITIONS
            && !session.product.is_internal(&entry.name)
    });
    if schema.is_none() && entries.iter().any(|entry| entry.name.schema != entries[0].name.schema) {
        fail!("the driver does not say which schema is the default; name it, as in --table 'SCHEMA.*'");
    }
    let parts = session.product.parts_of_tables(session)?;
    let shown = |name: TableName| if schema.is_some() { name } else { TableName::bare(name.name) };
    let mut tables = Vec::new();
    for entry in entries.into_iter().filter(|entry| !parts.contains(&entry.name)) {
        let parents = session.foreign_keys(Lookup::Parents, &entry.name)?.into_iter().map(|key| key.parent);
        let parents = parents.filter(|parent| schema.is_some() || parent.schema == entry.name.schema);
        tables.push(Listed { parents: parents.map(shown).collect(), name: shown(entry.name) });
    }
    Ok(tables)
}

impl Dialect for Session {
    fn quote(&self, identifier: &str) -> String {
        Session::quote(self, identifier)
    }

    fn at_least(&self, column: &Column, value: Raw<'_>) -> Result<String> {
        let value = Value::fit(value, &column.kind).map_err(cdm_base::Error::failed)?;
        match literal(self.product, &value) {
            Some(least) => Ok(format!("{} >= {least}", self.quote(&column.name))),
            None => Ok("1 = 1".into()),
        }
    }

    fn bucket(&self, column: &Column, count: u32) -> String {
        self.product
            .remainder(&self.quote(&column.name), count)
            .map(|rest| format!("ABS({rest})"))
            .unwrap_or_default()
    }
}

/// SQL for a value that is no greater, and nearly the same. A time loses its fraction, which types round differently.
pub fn literal(product: &dyn Product, value: &Value<'_>) -> Option<String> {
    let mut text = String::new();
    match value {
        Value::Int(_) | Value::UInt(_) | Value::Decimal(_) => Some(value.to_json()),
        Value::Date(date) => {
            temporal::push_date(&mut text, *date);
            Some(format!("{{d '{text}'}}"))
        }
        Value::Timestamp(time) => {
            temporal::push_timestamp(&mut text, time.with_nanosecond(0)?);
            Some(format!("{{ts '{text}'}}"))
        }
        Value::TimestampTz(time) => {
            temporal::push_timestamp(&mut text, time.naive_utc().with_nanosecond(0)?);
            product.instant_literal(&text)
        }
        _ => None,
    }
}

/// The statements that together give the selected rows, at most one for each connection.
fn parts(
    session: &Session,
    selection: &Selection,
    table: &Table,
    relation: &Relation,
    most: usize,
) -> Result<Vec<Part>> {
    let whole = relation.table(&table.name);
    let slot_of = |column: &Column| {
        let slot =
            &relation.slots[whole.names().position(|name| name == column.name).expect("it was described")];
        Slot { column: column.clone(), ..slot.clone() }
    };
    let mut slots: Vec<Slot> = table.columns.iter().map(slot_of).collect();
    let divider = sql::split_column(selection, &whole)?;
    let (mut selection, mut share) = (selection.clone(), None);
    // No hash is standard SQL, so only whole numbers are divided by the server.
    if let Some(column) = divider
        && (column.kind.integer_range().is_none() || session.product.remainder("", 1).is_none())
        && let Some(shard) = selection.shard.take()
    {
        let at = table.names().position(|name| name == column.name).unwrap_or_else(|| {
            slots.push(slot_of(column));
            slots.len() - 1
        });
        share = Some((shard, at));
    }
    let rows = sql::Rows::new(session, &selection, table, &whole)?;
    let divided = match divider {
        Some(column) if most > 1 => split(session, &rows, slot_of(column), most).context("splitting")?,
        _ => vec![rows],
    };
    if most > 1 && divider.is_none() {
        messages::warn(format_args!("{} has no key, so one connection reads it; see --split-by", table.name));
    }
    // Inside another, a query may lose its order, or not be allowed to have one.
    if let Subject::Query(query) = &selection.subject
        && (&selection.condition, &selection.cursor, selection.shard, divided.len())
            == (&None, &None, None, 1)
        && slots.iter().all(|slot| slot.expression.is_none())
    {
        return Ok(vec![Part { sql: alone(query), slots, share }]);
    }
    let list = slots.iter().map(|slot| slot.selected(session)).collect::<Vec<_>>().join(", ");
    Ok(divided.iter().map(|rows| Part { sql: rows.select(&list), slots: slots.clone(), share }).collect())
}

/// Divides the rows at the quantiles of a column.
fn split(session: &Session, rows: &sql::Rows, slot: Slot, count: usize) -> Result<Vec<sql::Rows>> {
    let name = session.quote(&slot.column.name);
    let ordered = rows.and(format!("{name} IS NOT NULL"));
    let select = match session.product.has_window_functions() {
        false => format!("{} ORDER BY {name}", ordered.select(&slot.selected(session))),
        true => {
            let tiles = ordered.select(&format!("{name}, NTILE({count}) OVER (ORDER BY {name}) AS cdm_tile"));
            let least =
                format!("SELECT MIN({name}) AS {name}, cdm_tile FROM ({tiles}) cdm_tiles GROUP BY cdm_tile");
            format!("SELECT {} FROM ({least}) cdm_least ORDER BY cdm_tile", slot.selected(session))
        }
    };
    let is_ordered = slot.column.kind.is_number()
        || matches!(slot.column.kind, Type::String(_) | Type::Date | Type::Timestamp | Type::TimestampTz);
    if !is_ordered || slot.is_respelled {
        messages::warn(format_args!(
            "{name} is no number, time or text, so one connection reads all rows; see --split-by"
        ));
        return Ok(vec![rows.clone()]);
    }
    let stride = match session.product.has_window_functions() {
        true => 1,
        false => (session.counts(&ordered.select("COUNT(*)"))?[0] / count as u64).max(1),
    };
    let (slots, mut points, mut seen) = ([slot], Vec::new(), 0);
    let mut values = Rows::start(session, &select, &[], &slots)?;
    while points.len() + 1 < count && values.advance()? {
        if seen > 0 && seen % stride == 0 {
            // Any points divide the rows correctly, so one that has no safe literal is done without.
            points.push(match values.value(0) {
                Ok(Value::Text(text)) => {
                    let start: String = text
                        .chars()
                        .take_while(|next| next.is_ascii_alphanumeric() || *next == '-')
                        .collect();
                    (!start.is_empty()).then(|| format!("'{start}'"))
                }
                value => value.ok().and_then(|value| literal(session.product, &value)),
            });
        }
        seen += 1;
    }
    let mut points = points.into_iter();
    rows.split(&name, &name, 0, count, |_, _| Ok(points.next().flatten()))
}

fn emit(worker: &mut Worker<Session>, part: Part, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()> {
    let (template, table) = (out.template(), table.clone());
    worker.stream(
        move |session, report| {
            let mut out = template.emitter(report);
            Rows::start(session, &part.sql, &[], &part.slots)?.emit(&table, part.share, &mut out)
        },
        &mut |item| out.send(item),
    )
}

impl RowSource for Source {
    fn list(&mut self, schema: Option<&str>) -> Result<Vec<Listed>> {
        let schema = schema.map(String::from);
        self.main.call(move |session| list(session, schema.as_deref()))
    }

    fn check_listing(&mut self, schema: Option<&str>) -> Result<()> {
        let schema = schema.map(String::from);
        self.main.call(move |session| {
            let schema = schema.or(session.default_schema.clone()).filter(|pattern| !pattern.contains('*'));
            if session.product.may_hide_tables(session, schema.as_deref())? {
                fail!(
                    "the database shows this account only the tables that it has privileges on, so a pattern could \
                     miss some; let it read the whole schema, name the tables, or give --visible-only"
                );
            }
            Ok(())
        })
    }

    fn default_schema(&mut self) -> Result<Option<String>> {
        self.main.call(|session| Ok(session.default_schema.clone()))
    }

    fn may_read(&mut self, name: &TableName) -> Result<bool> {
        let name = name.clone();
        self.main.call(move |session| {
            let name = session.find(&name)?.unwrap_or(name);
            match session.has_row(&format!("{} WHERE 1 = 0", session.table(&name))) {
                Err(error) if error.is_temporary() => Err(error),
                outcome => Ok(outcome.is_ok()),
            }
        })
    }

    fn describe(&mut self, selection: &Selection) -> Result<Table> {
        let (_, relation) = self.found(selection)?;
        let mut table = relation.table("");
        sql::split_column(selection, &table)?;
        for name in &selection.as_text {
            if let Some(at) = table.position(name)
                && matches!(relation.slots[at].wire, Wire::Ascii | Wire::Text | Wire::Utf8)
                && !matches!(table.columns[at].kind, Type::Bool | Type::Uuid)
            {
                table.columns[at].kind = Type::TEXT;
            }
        }
        match selection.subject {
            Subject::Query(_) => Ok(table),
            Subject::Table(_) => selection.project(table),
        }
    }

    fn schema(&mut self, scope: &Scope<'_>) -> Result<Option<SchemaLine>> {
        let mut tables = Vec::new();
        for (name, table) in &scope.tables {
            if let (Subject::Table(found), relation) =
                self.found(&Selection::new(Subject::Table((*name).clone())))?
            {
                tables.push((found, table.name.clone(), relation));
            }
        }
        let whole = scope.whole.clone();
        Schema::line(self.main.call(move |session| schema::read(session, &tables, &whole))).map(Some)
    }

    fn read(&mut self, selection: &Selection, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()> {
        let (subject, relation) = self.found(selection)?;
        if self.others.is_none() {
            self.others = Some(self.begin(selection.parallel - 1)?);
        }
        let most = 1 + self.others.as_ref().map_or(0, Vec::len);
        let (selection, own) = (Selection { subject, ..selection.clone() }, table.clone());
        let mut parts = self.main.call(move |session| parts(session, &selection, &own, &relation, most))?;
        if parts.len() == 1 {
            return emit(&mut self.main, parts.remove(0), table, out);
        }
        let workers = std::iter::once(&mut self.main).chain(self.others.iter_mut().flatten());
        parallel::read(workers.zip(parts).collect(), table, out, |(worker, part), out| {
            emit(worker, part, table, out)
        })
    }

    fn count_below(
        &mut self,
        selection: &Selection,
        table: &Table,
        bounds: &[CursorBound],
    ) -> Result<Option<(String, Vec<u64>)>> {
        if !bounds.iter().all(|bound| self.can_bound(&table.columns[bound.column])) {
            return Ok(None);
        }
        let (subject, relation) = self.found(selection)?;
        // The server cannot divide by every column, so each shard counts all rows.
        let selection = Selection { subject, shard: None, ..selection.clone() };
        let (table, bounds) = (table.clone(), bounds.to_vec());
        self.main.call(move |session| {
            let rows = sql::Rows::new(session, &selection, &table, &relation.table(&table.name))?;
            match session.counts(&cdm_sql::count_below(session, &rows, &table, &bounds)?) {
                Ok(counts) => Ok(Some((rows.select("*"), counts))),
                Err(error) if error.is_temporary() => Err(error),
                // Not every driver has CASE.
                Err(_) => Ok(None),
            }
        })
    }

    fn can_bound(&self, column: &Column) -> bool {
        match column.kind {
            _ if column.kind.integer_range().is_some() => true,
            Type::Decimal(_) | Type::Date | Type::Timestamp => self.product.has_types(),
            Type::TimestampTz => self.product.instant_literal("").is_some(),
            _ => false,
        }
    }
}
