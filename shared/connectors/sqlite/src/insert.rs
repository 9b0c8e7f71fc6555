//! Puts records into one table, a statement for each, so that a refused row costs only itself.

use cdm_base::{Mode, Result};
use cdm_rows::keys::{KEY_IS_WIDER, Spelling, TAKEN_FOR_ANOTHER};
use cdm_rows::sql::{self, Dialect};
use cdm_rows::{Counts, Mapping, Rejects};
use cdm_stream::{Batch, Raw, Record, Reject, Table, Type};
use rusqlite::{CachedStatement, Connection, ErrorCode};

use crate::cell::{Cell, Slot};
use crate::connection::Explained;
use crate::declared::{self, Affinity, Declared};
use crate::dialect::Sqlite;
use crate::setup::Setup;
use crate::stored_keys::{self, LACKS_ZONE, OTHER_FORM, StoredKeys, Surveys};

#[derive(Debug)]
pub struct Inserter {
    table: Table,
    mapping: Mapping,
    slots: Vec<Slot>,
    mode: Mode,
    /// The columns by which a row is looked for before it is inserted; none if it is not.
    key: Vec<usize>,
    spelling: Spelling,
    /// By column, its [`stored_keys::spelled_kind`].
    kinds: Vec<Option<Type>>,
    goes_by_spelling: bool,
    stored_keys: Option<StoredKeys>,
    /// Selects the rest of the stream's key from the row with a key, if that is to be compared.
    select_rest: Option<String>,
    /// The rows added and changed since it was last taken.
    pub stored: [std::cell::Cell<u64>; 2],
}

/// For records that fill the same columns. Parameter N is the Nth of those columns in each.
struct Statements<'c> {
    filled: Vec<bool>,
    insert: CachedStatement<'c>,
    /// Gives, for the row with the key, whether it would stay as it is.
    find: Option<CachedStatement<'c>>,
    update: Option<CachedStatement<'c>>,
}

impl Inserter {
    pub fn new(Setup { table, target, mapping, .. }: Setup) -> Self {
        let mut fields = vec![None; table.columns.len()];
        target.table.columns.iter().zip(&mapping.columns).for_each(|(field, &at)| fields[at] = Some(field));
        let pairs = fields.iter().zip(&table.columns);
        let kinds: Vec<_> =
            pairs.map(|(field, column)| stored_keys::spelled_kind((*field)?, column)).collect();
        let slots =
            fields.into_iter().zip(&table.columns).map(|(field, column)| Slot::new(field, column)).collect();
        let key = if target.needs_key() { mapping.key.clone() } else { Vec::new() };
        let (mut spelling, mut goes_by_spelling) = (Spelling::default(), false);
        for (field, &at) in
            target.table.columns.iter().zip(&mapping.columns).filter(|(_, at)| key.contains(at))
        {
            let kind = &table.columns[at].kind;
            let keeps_text = !kind.is_number() && !matches!(kind, Type::Bool | Type::Json);
            spelling.add(at, field, keeps_text && kinds[at].is_none());
            if kinds[at].is_some() && stored_keys::goes_by_spelling(field) {
                spelling.add_exactly(&[at]);
                goes_by_spelling = true;
            }
        }
        spelling.add_exactly(&mapping.rest_of_key);
        let select_rest = mapping.guards_stored_rows.then(|| {
            let list = sql::list(&Sqlite, mapping.rest_of_key.iter().map(|&at| &*table.columns[at].name));
            format!(
                "SELECT {list} FROM {} WHERE {}",
                Sqlite.quote(&table.name),
                stored_keys::has_key(&table, &key)
            )
        });
        Self {
            table,
            mapping,
            slots,
            mode: target.mode,
            key,
            spelling,
            kinds,
            goes_by_spelling,
            stored_keys: None,
            select_rest,
            stored: Default::default(),
        }
    }

    pub fn start(&mut self, connection: &Connection, surveys: &mut Surveys) -> Result<()> {
        let kinds: Vec<_> = self.key.iter().map(|&at| self.kinds[at].clone()).collect();
        // A sync has deleted the rows that are spelled otherwise.
        if self.mode != Mode::Sync && kinds.iter().any(Option::is_some) {
            let keys = StoredKeys::new(connection, &self.table, &self.key, kinds, surveys).explained()?;
            self.stored_keys = Some(keys).filter(|keys| !(self.goes_by_spelling && keys.was_empty()));
        }
        const SPELLINGS: &str = "CREATE TEMP TABLE IF NOT EXISTS cdm_spellings (stored TEXT PRIMARY KEY, spelling INTEGER) WITHOUT ROWID";
        if self.spelling.is_needed() { connection.execute_batch(SPELLINGS).explained() } else { Ok(()) }
    }

    /// Gives the key among `cells` the table's spelling. Returns why the row with that key is not this one, if it is not.
    fn match_key(
        &self,
        connection: &Connection,
        row: &[Option<Raw<'_>>],
        cells: &mut [Cell<'_>],
    ) -> rusqlite::Result<Option<&'static str>> {
        if self.stored_keys.is_none() && !self.spelling.is_needed() {
            return Ok(None);
        }
        let place = |at: usize| row[..at].iter().flatten().count();
        let mut key: Vec<Cell<'_>> = self.key.iter().map(|&at| cells[place(at)].clone()).collect();
        if let Some(keys) = &self.stored_keys
            && let Some(blobs) = keys.with_blobs(connection, &key)?
        {
            self.key.iter().zip(&blobs).for_each(|(&at, blob)| cells[place(at)] = blob.clone());
            key = blobs;
        }
        if let Some(keys) = &self.stored_keys
            && let Some(stored) = keys.find(connection, &key)?
        {
            for ((&at, own), stored) in self.key.iter().zip(&key).zip(&stored) {
                match (stored_keys::has_zone(own), stored_keys::has_zone(stored)) {
                    (true, false) => return Ok(Some(LACKS_ZONE)),
                    (false, true) => return Ok(Some(TAKEN_FOR_ANOTHER)),
                    _ => cells[place(at)] = stored.clone(),
                }
            }
            key = stored;
        } else if let Some(keys) = &self.stored_keys
            && keys.may_be_in_other_form(connection, &key, self.goes_by_spelling)?
        {
            return Ok(Some(OTHER_FORM));
        }
        if let Some(select) = &self.select_rest {
            let mut select = connection.prepare_cached(select)?;
            key.iter().zip(1..).try_for_each(|(cell, parameter)| cell.bind(&mut select, parameter))?;
            if let Some(found) = select.raw_query().next()? {
                for (index, &at) in
                    self.mapping.rest_of_key.iter().enumerate().filter(|(_, at)| row[**at].is_some())
                {
                    let kind = self.kinds[at].as_ref();
                    let old = stored_keys::usual(&stored_keys::read(found.get_ref(index)?), kind);
                    let new = stored_keys::usual(&cells[place(at)], kind);
                    if old != Cell::Null && new != Cell::Null && old != new {
                        return Ok(Some(KEY_IS_WIDER));
                    }
                }
            }
        }
        let reason = if self.mapping.rest_of_key.is_empty() { TAKEN_FOR_ANOTHER } else { KEY_IS_WIDER };
        Ok(self.is_taken_for_another(connection, row, &key)?.then_some(reason))
    }

    /// Whether an earlier record had another key that is stored as this one's is.
    fn is_taken_for_another(
        &self,
        connection: &Connection,
        row: &[Option<Raw<'_>>],
        key: &[Cell<'_>],
    ) -> rusqlite::Result<bool> {
        const NOTE: &str = "INSERT INTO temp.cdm_spellings VALUES (?1, ?2) \
                            ON CONFLICT DO UPDATE SET spelling = spelling WHERE spelling = ?2";
        let Some(spelling) = self.spelling.of(row) else { return Ok(false) };
        let key: Vec<_> = key.iter().map(|cell| stored_keys::usual(cell, None)).collect();
        let stored = format!("{:?}", (&self.table.name, key));
        Ok(connection.prepare_cached(NOTE)?.execute((stored, spelling))? == 0)
    }

    pub fn key_names(&self) -> Vec<&str> {
        self.key.iter().map(|&at| self.table.columns[at].name.as_str()).collect()
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.table.names().any(|own| own == name)
    }

    /// Puts the records that have a key into a table with the key's columns, and then `others`. Returns whether
    /// each had a field for all of those.
    pub fn note_keys(
        &self,
        connection: &Connection,
        batch: &Batch,
        keys: &str,
        others: &[String],
    ) -> Result<bool> {
        let others: Vec<usize> =
            others.iter().filter_map(|name| self.table.names().position(|own| own == name)).collect();
        let insert =
            format!("INSERT INTO {keys} VALUES ({})", vec!["?"; self.key.len() + others.len()].join(","));
        let (mut insert, mut row) = (connection.prepare_cached(&insert).explained()?, Vec::new());
        let mut has_all = true;
        for record in batch.records() {
            if self.mapping.arrange(record, &mut row).is_err() {
                continue;
            }
            let cell = |&at: &usize| self.slots[at].cell(row[at]?).ok();
            if let Some(mut cells) = self.key.iter().map(cell).collect::<Option<Vec<_>>>() {
                has_all &= others.iter().all(|&at| row[at].is_some());
                cells.extend(others.iter().map(|at| cell(at).unwrap_or(Cell::Null)));
                cells
                    .iter()
                    .zip(1..)
                    .try_for_each(|(cell, parameter)| cell.bind(&mut insert, parameter))
                    .explained()?;
                insert.raw_execute().explained()?;
            }
        }
        Ok(has_all)
    }

    pub fn write(
        &self,
        connection: &Connection,
        batch: &Batch,
        counts: &mut Counts,
        rejects: &mut Rejects<'_>,
    ) -> Result<()> {
        let (mut row, mut cells) = (Vec::new(), Vec::new());
        let mut current: Option<Statements<'_>> = None;
        for record in batch.records() {
            if let Err(reject) = self.convert(record, &mut row, &mut cells) {
                rejects(*reject)?;
                continue;
            }
            if let Some(reason) = self.match_key(connection, &row, &mut cells).explained()? {
                rejects(record.reject(reason))?;
                continue;
            }
            let filled = row.iter().map(Option::is_some);
            let statements = match &mut current {
                Some(statements) if filled.clone().eq(statements.filled.iter().copied()) => statements,
                other => other.insert(self.compile(connection, filled.collect()).explained()?),
            };
            match self.put(statements, &cells) {
                Ok(true) => counts.written += 1,
                Ok(false) => counts.skipped += 1,
                // A trigger can end the whole transaction along with its row.
                Err(error) if is_about_the_row(&error) && !connection.is_autocommit() => {
                    let code = error.sqlite_error().map(|error| error.extended_code.get());
                    rejects(if code == Some(rusqlite::ffi::SQLITE_CONSTRAINT_TRIGGER) {
                        record.reject("a trigger refused the row").detail(error.to_string())
                    } else if code == Some(rusqlite::ffi::SQLITE_CONSTRAINT_UNIQUE) && self.mode == Mode::Sync
                    {
                        record.reject(format!(
                            "SQLite refused the row: {error}{}",
                            cdm_rows::keys::VALUE_HAS_MOVED
                        ))
                    } else {
                        record.reject(format!("SQLite refused the row: {error}"))
                    })?;
                }
                Err(error) => return Err(error).explained(),
            }
        }
        Ok(())
    }

    fn convert<'a>(
        &self,
        record: Record<'a>,
        row: &mut Vec<Option<Raw<'a>>>,
        cells: &mut Vec<Cell<'a>>,
    ) -> Result<(), Box<Reject>> {
        self.mapping.arrange(record, row)?;
        let refuse = |at: usize, reason: String| {
            Box::new(match self.mapping.columns.iter().position(|&column| column == at) {
                Some(field) => record.reject_column(self.mapping.in_record(field), reason),
                None => record.reject(reason).field(&self.table.columns[at].name, row[at].map(Raw::json)),
            })
        };
        if let Some(&part) = self.key.iter().find(|&&part| row[part].is_none_or(Raw::is_null)) {
            return Err(refuse(part, format!("the key has no value, which --mode {} needs", self.mode)));
        }
        cells.clear();
        for (at, (value, slot)) in row.iter().zip(&self.slots).enumerate() {
            if let Some(value) = value {
                cells.push(slot.cell(*value).map_err(|reason| refuse(at, reason))?);
            }
        }
        Ok(())
    }

    /// OR ABORT overrides a table's own ON CONFLICT REPLACE or IGNORE, which would drop rows unseen.
    /// An upsert is no ON CONFLICT DO UPDATE, which needs a unique index and every NOT NULL column.
    fn compile<'c>(&self, connection: &'c Connection, filled: Vec<bool>) -> rusqlite::Result<Statements<'c>> {
        let name = Sqlite.quote(&self.table.name);
        let columns: Vec<(usize, &str)> =
            self.table.names().enumerate().filter(|(at, _)| filled[*at]).collect();
        let insert = match sql::list(&Sqlite, columns.iter().map(|(_, name)| *name)) {
            list if list.is_empty() => format!("INSERT OR ABORT INTO {name} DEFAULT VALUES"),
            list => format!(
                "INSERT OR ABORT INTO {name} ({list}) VALUES ({})",
                vec!["?"; columns.len()].join(",")
            ),
        };
        let equations = |of_key: bool| -> Vec<String> {
            let chosen = columns.iter().zip(1..).filter(|((at, _), _)| self.key.contains(at) == of_key);
            chosen.map(|((_, name), parameter)| format!("{} = ?{parameter}", Sqlite.quote(name))).collect()
        };
        // The first test finds the index. The second keeps a row that differs in case or spaces from
        // being taken for this one, so that it meets the unique index, if there is one.
        let exactly = |equation: &String| format!("{equation} AND {equation} COLLATE BINARY");
        let same_key = equations(true).iter().map(exactly).collect::<Vec<_>>().join(" AND ");
        let others =
            || columns.iter().zip(1..).filter(|((at, _), _)| !self.key.contains(at) && self.mode.updates());
        // Without an affinity, a column keeps 1 and 1.0 apart, which IS does not.
        let (mut old, mut new) = (vec!["0".to_string()], vec!["0".to_string()]);
        for ((at, column), parameter) in others() {
            old.push(format!("{} COLLATE BINARY", Sqlite.quote(column)));
            new.push(format!("?{parameter}"));
            if Declared::parse(declared::declaration_of(&self.table.columns[*at]).unwrap_or_default())
                .affinity
                == Affinity::None
            {
                old.push(format!("typeof({})", Sqlite.quote(column)));
                new.push(format!("typeof(?{parameter})"));
            }
        }
        let find =
            format!("SELECT min(({}) IS ({})) FROM {name} WHERE {same_key}", old.join(", "), new.join(", "));
        let update = format!("UPDATE OR ABORT {name} SET {} WHERE {same_key}", equations(false).join(", "));
        let has_key = !self.key.is_empty();
        Ok(Statements {
            insert: connection.prepare_cached(&insert)?,
            find: has_key.then(|| connection.prepare_cached(&find)).transpose()?,
            update: (has_key && others().next().is_some())
                .then(|| connection.prepare_cached(&update))
                .transpose()?,
            filled,
        })
    }

    /// Whether the row was written, as opposed to skipped.
    #[inline]
    fn put(&self, statements: &mut Statements<'_>, cells: &[Cell<'_>]) -> rusqlite::Result<bool> {
        let bind = |statement: &mut CachedStatement<'_>| {
            let parameters = 1..=statement.parameter_count();
            cells.iter().zip(parameters).try_for_each(|(cell, parameter)| cell.bind(statement, parameter))
        };
        if let Some(find) = &mut statements.find {
            bind(find)?;
            let is_same: Option<bool> = find.raw_query().next()?.map_or(Ok(None), |row| row.get(0))?;
            if let Some(update) = statements.update.as_mut().filter(|_| is_same == Some(false)) {
                bind(update)?;
                let rows = update.raw_execute()?;
                self.stored[1].update(|changed| changed + rows as u64);
            }
            if is_same.is_some() {
                return Ok(self.mode.updates());
            }
        }
        bind(&mut statements.insert)?;
        let rows = statements.insert.raw_execute()?;
        self.stored[0].update(|added| added + rows as u64);
        Ok(rows > 0)
    }
}

pub fn is_about_the_row(error: &rusqlite::Error) -> bool {
    use ErrorCode::{ConstraintViolation, TooBig, TypeMismatch};
    matches!(error.sqlite_error_code(), Some(ConstraintViolation | TypeMismatch | TooBig))
}
