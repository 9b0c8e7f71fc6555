//! Finds tables, and describes them, through the catalogue functions.

use std::collections::BTreeSet;

use cdm_base::{Error, Result, fail, names};
use cdm_rows::TableName;
use cdm_stream::Table;

use crate::api::codes::DATABASE_NAME;
use crate::api::{Described, Diagnostic, Lookup};
use crate::product::Names;
use crate::session::{Session, Texts};
use crate::slot::{Origin, Slot};

const POLICY_APPLIES: &str = "row-level security may hide some of its rows from this account; --visible-only takes those that it shows";

/// What a table or a query gives.
#[derive(Debug, Clone, Default)]
pub struct Relation {
    pub slots: Vec<Slot>,
    pub key: Vec<String>,
}

impl Relation {
    pub fn table(&self, name: &str) -> Table {
        let columns = self.slots.iter().map(|slot| slot.column.clone()).collect();
        Table { key: self.key.clone(), ..Table::new(name, columns) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub name: TableName,
    /// Neither a view, a synonym nor the system's.
    pub is_table: bool,
    pub is_view: bool,
}

#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub name: Option<String>,
    pub child: TableName,
    pub parent: TableName,
    /// Each column of the child, with the parent's that it refers to.
    pub columns: Vec<(String, String)>,
    /// As ODBC numbers them: 0 is CASCADE, 1 RESTRICT, 2 SET NULL, 3 NO ACTION and 4 SET DEFAULT.
    pub on_update: Option<i64>,
    pub on_delete: Option<i64>,
}

pub fn text(row: &[Option<String>], at: usize) -> &str {
    row.get(at).and_then(Option::as_deref).unwrap_or_default()
}

pub fn number(row: &[Option<String>], at: usize) -> Option<i64> {
    text(row, at).trim().parse().ok()
}

/// Matches at least the name. Drivers differ in their escapes, so the caller filters.
fn pattern(name: &str) -> String {
    name.replace(['\\', '\'', '[', '"', '`'], "_")
}

impl Session {
    /// A driver that lacks the function has no such things.
    pub fn look_up(&self, lookup: Lookup, schema: Option<&str>, table: &str) -> Result<Texts> {
        if !self.product.lists_keys() && !matches!(lookup, Lookup::Tables | Lookup::Columns) {
            return Ok(Vec::new());
        }
        let names = match self.product.names() {
            Names::Catalogs => [schema, None, Some(table)],
            _ => [None, schema, Some(table)],
        };
        let mut statement = self.statement()?;
        match statement.look_up(lookup, names).and_then(|()| self.texts(statement)) {
            Err(lacking) if matches!(&*lacking.state, "IM001" | "HYC00") => Ok(Vec::new()),
            rows => rows.map_err(|failure| self.product.classify(failure).spoken()),
        }
    }

    /// From a row's catalogue, schema and table, which start at `at`.
    fn name_in(&self, row: &[Option<String>], at: usize) -> TableName {
        let schema = text(row, if self.product.names() == Names::Catalogs { at } else { at + 1 });
        TableName {
            schema: Some(schema.into()).filter(|_| !schema.is_empty()),
            name: text(row, at + 2).into(),
        }
    }

    /// `None` is every schema. It may give more than was asked for.
    pub fn entries(&self, schema: Option<&str>, table: Option<&str>) -> Result<Vec<Entry>> {
        let schema = match (schema, self.product.names()) {
            (schema, Names::Catalogs) => schema.map(String::from),
            (schema, _) => schema.map(pattern),
        };
        let mut rows = self.look_up(Lookup::Tables, schema.as_deref(), &table.map_or("%".into(), pattern))?;
        if self.product.names() == Names::CatalogsAndSchemas {
            let own = self.connection.info_text(DATABASE_NAME);
            rows.retain(|row| text(row, 0) == own);
        }
        let entry = |row: &Vec<Option<String>>| Entry {
            name: self.name_in(row, 0),
            is_view: text(row, 3) == "VIEW",
            is_table: matches!(
                text(row, 3),
                "TABLE" | "BASE TABLE" | "PARTITIONED TABLE" | "SYSTEM VERSIONED"
            ),
        };
        Ok(rows.iter().map(entry).collect())
    }

    /// The name with its schema, as a new table would get it.
    pub fn in_full(&self, typed: &TableName) -> TableName {
        match &typed.schema {
            Some(schema) if !self.has_schemas && self.product.names() != Names::Catalogs => {
                TableName::bare(self.folded(&format!("{schema}.{}", typed.name)))
            }
            schema => TableName {
                schema: schema.as_deref().map(|schema| self.folded(schema)).or(self.default_schema.clone()),
                name: self.folded(&typed.name),
            },
        }
    }

    /// The table or view that the database takes a name for: as typed, as it folds names, or in any case if it ignores that.
    pub fn find(&self, typed: &TableName) -> Result<Option<TableName>> {
        let mut full = self.in_full(typed);
        if let (None, Some(sql)) = (&typed.schema, self.product.schema_of()) {
            full.schema = self.value(sql, &[&full.name]).map_err(Diagnostic::spoken)?.or(full.schema);
        }
        let mut spellings = vec![full.clone()];
        if self.folds_up {
            spellings.insert(0, TableName { name: typed.name.clone(), ..full.clone() });
            spellings.insert(
                0,
                TableName { schema: typed.schema.clone().or(full.schema.clone()), name: typed.name.clone() },
            );
            spellings.dedup();
        }
        for wanted in &spellings {
            let entries = self.entries(wanted.schema.as_deref(), Some(&wanted.name))?;
            if entries.iter().any(|entry| entry.name == *wanted) {
                return Ok(Some(wanted.clone()));
            }
        }
        if self.product.is_case_sensitive() {
            return Ok(None);
        }
        match self.describe(&format!("SELECT * FROM {} WHERE 1 = 0", self.table(&full))) {
            Err(error) if error.is_temporary() => Err(error),
            Err(_) => Ok(None),
            Ok(_) => Ok(Some(self.find_loosely(&full)?.unwrap_or(full))),
        }
    }

    /// The one table whose name differs only in case.
    pub fn find_loosely(&self, full: &TableName) -> Result<Option<TableName>> {
        let is_like = |one: &str, other: &str| one.to_lowercase() == other.to_lowercase();
        let schema = full.schema.as_deref().filter(|_| self.product.names() == Names::Catalogs);
        let mut found = self.entries(schema, None)?;
        found.retain(|Entry { name, .. }| {
            let in_schema = name.schema.as_deref().zip(full.schema.as_deref());
            is_like(&name.name, &full.name) && in_schema.is_none_or(|(own, wanted)| is_like(own, wanted))
        });
        found.dedup();
        Ok(found.pop().filter(|_| found.is_empty()).map(|entry| entry.name))
    }

    pub fn missing(&self, typed: &TableName) -> Error {
        let entries = self.entries(self.in_full(typed).schema.as_deref(), None).unwrap_or_default();
        let hint = names::hint(&typed.name, entries.iter().map(|entry| &*entry.name.name));
        Error::failed(format!("there is no table {typed} that this account may see{hint}"))
    }

    /// Runs nothing, unless the driver cannot tell otherwise.
    fn describe(&self, select: &str) -> Result<Vec<Described>> {
        let mut statement = self.statement()?;
        let started = if self.product.describes_after_running() {
            statement.run(select)
        } else {
            statement.prepare(select)
        };
        started.and_then(|()| statement.describe()).map_err(|failure| self.product.classify(failure).spoken())
    }

    pub fn describe_query(&self, query: &str) -> Result<Relation> {
        let described = self.describe(query)?;
        if described.is_empty() {
            fail!("it gives no columns, and a read changes nothing");
        }
        if described.iter().any(|column| column.name.is_empty()) {
            fail!("one of its columns has no name; give it one with AS");
        }
        let slots = described.iter().map(|column| Slot::new(self, column, Origin::Query)).collect();
        Ok(Relation { slots, key: Vec::new() })
    }

    /// `name` is as `find` gave it.
    pub fn describe_table(&self, name: &TableName) -> Result<Relation> {
        let schema = match self.product.names() {
            Names::Catalogs => name.schema.clone(),
            _ => name.schema.as_deref().map(pattern),
        };
        let mut listed = self.look_up(Lookup::Columns, schema.as_deref(), &pattern(&name.name))?;
        listed.retain(|row| {
            let own = self.name_in(row, 0);
            own.name == name.name && (own.schema.is_none() || own.schema == name.schema)
        });
        let none_of = |list: &str| match self.product.describes_after_running() {
            true => format!("SELECT {list} FROM {}", self.table(name)),
            false => format!("SELECT {list} FROM {} WHERE 1 = 0", self.table(name)),
        };
        let mut described = self.describe(&none_of("*"))?;
        let mut all: Vec<&str> = listed.iter().map(|row| text(row, 3)).collect();
        // `*` leaves out invisible columns, which hold data like any other.
        if all.len() > described.len() && described.iter().all(|column| all.contains(&&*column.name)) {
            all.dedup();
            described = self.describe(&none_of(
                &all.iter().map(|name| self.quote(name)).collect::<Vec<_>>().join(", "),
            ))?;
        }
        let mut slots = Vec::new();
        for mut column in described {
            let row = listed.iter().find(|row| text(row, 3) == column.name).map_or(&[][..], Vec::as_slice);
            if !row.is_empty() {
                column.type_name = text(row, 5).to_lowercase();
                column.is_nullable = number(row, 10) != Some(0);
            }
            let mut slot = Slot::new(self, &column, Origin::Table);
            slot.default =
                Some(text(row, 12)).filter(|sql| !matches!(sql.trim(), "" | "NULL")).map(String::from);
            slot.has_default |= row.is_empty() || slot.default.is_some();
            slot.column.comment = Some(text(row, 11).into()).filter(|comment: &String| !comment.is_empty());
            slots.push(slot);
        }
        let mut key = self.primary_key(name)?;
        if !key.iter().all(|part| slots.iter().any(|slot| slot.column.name == *part)) {
            key.clear();
        }
        Ok(Relation { slots, key })
    }

    fn primary_key(&self, name: &TableName) -> Result<Vec<String>> {
        let mut parts = self.look_up(Lookup::PrimaryKey, name.schema.as_deref(), &name.name)?;
        parts.retain(|row| text(row, 2) == name.name);
        parts.sort_by_key(|row| number(row, 4));
        Ok(parts.iter().map(|row| text(row, 3).into()).collect())
    }

    /// `lookup` is `Parents` or `Children`.
    pub fn foreign_keys(&self, lookup: Lookup, name: &TableName) -> Result<Vec<ForeignKey>> {
        let mut keys: Vec<ForeignKey> = Vec::new();
        let mut rows = self.look_up(lookup, name.schema.as_deref(), &name.name)?;
        // The standard's order would interleave two keys between the same tables.
        if rows.iter().all(|row| !text(row, 11).is_empty()) {
            rows.sort_by_key(|row| (self.name_in(row, 4), text(row, 11).to_string(), number(row, 8)));
        }
        for row in rows {
            let pair = (text(&row, 7).to_string(), text(&row, 3).to_string());
            match keys.last_mut() {
                Some(key) if number(&row, 8) > Some(1) => key.columns.push(pair),
                _ => keys.push(ForeignKey {
                    name: Some(text(&row, 11).into()).filter(|name: &String| !name.is_empty()),
                    child: self.name_in(&row, 4),
                    parent: self.name_in(&row, 0),
                    columns: vec![pair],
                    on_update: number(&row, 9),
                    on_delete: number(&row, 10),
                }),
            }
        }
        Ok(keys)
    }

    /// The table's triggers on any of these kinds of statement, where the product can list them.
    pub fn triggers(&self, name: &TableName, events: &[&str]) -> Result<Vec<String>> {
        let mut names = BTreeSet::new();
        for event in events {
            names.extend(self.about(self.product.triggers(event).as_deref(), name)?);
        }
        Ok(names.into_iter().collect())
    }

    pub fn is_view(&self, name: &TableName) -> Result<bool> {
        let entries = self.entries(name.schema.as_deref(), Some(&name.name))?;
        Ok(entries.iter().any(|entry| entry.name == *name && entry.is_view))
    }

    /// The tables whose rows it shows: itself, unless it is a view. Some of a view's may not be known.
    pub fn base_tables(&self, name: &TableName) -> Result<Vec<TableName>> {
        let (mut tables, mut seen, mut waiting) = (Vec::new(), BTreeSet::new(), vec![name.clone()]);
        while let Some(name) = waiting.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            if self.is_view(&name)? {
                waiting.extend(self.product.view_sources(self, &name)?);
            } else {
                tables.push(name);
            }
        }
        Ok(tables)
    }

    /// Fails if a policy may keep rows of the table or view from this account.
    pub fn check_sees_all(&self, name: &TableName) -> Result<()> {
        let Some(policies) = self.product.row_policies() else { return Ok(()) };
        let mut tables = vec![name.clone()];
        if self.product.policy_switch().is_none() {
            tables.extend(self.base_tables(name)?.into_iter().filter(|table| table != name));
        }
        for table in &tables {
            if !self.about(Some(policies), table)?.is_empty() {
                fail!("{POLICY_APPLIES}");
            }
        }
        self.check_query_sees_all(&format!("SELECT 1 FROM {} WHERE 1 = 0", self.table(name)))
    }

    /// The same for a query, where the database can tell.
    pub fn check_query_sees_all(&self, query: &str) -> Result<()> {
        let Some([off, on]) = self.product.policy_switch() else { return Ok(()) };
        self.execute(off)?;
        match self.describe(query) {
            Err(error) if error.message().contains("row-level security") => fail!("{POLICY_APPLIES}"),
            outcome => outcome?,
        };
        Ok(self.execute(on)?)
    }
}
