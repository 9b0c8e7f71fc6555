//! Finds the row whose key is a record's, though spelled otherwise.
//!
//! SQLite keeps times, UUIDs and long decimals as text, which each program spells in its own way. One scan
//! notes the keys that are not in the usual spelling, so that the table's own index serves for every lookup.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use cdm_rows::sql::{self, Dialect};
use cdm_stream::{Column, Table, Type, Value, number, temporal};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};

use crate::cell::Cell;
use crate::declared::{self, Affinity, Declared};
use crate::dialect::Sqlite;

const CREATE: &str =
    "CREATE TEMP TABLE IF NOT EXISTS cdm_stored_keys (usual TEXT PRIMARY KEY, stored TEXT) WITHOUT ROWID";
const NOTE: &str = "INSERT OR IGNORE INTO temp.cdm_stored_keys VALUES (?1, ?2)";
const FIND: &str = "SELECT stored FROM temp.cdm_stored_keys WHERE usual = ?1";
/// No text that has a usual spelling contains it.
const SEPARATOR: &str = "|";

pub const LACKS_ZONE: &str = "the table has this time as a key without a zone; \
    give --zone and, for a column of text, cdm-map --cast to timestamp";

pub const OTHER_FORM: &str = "the table keeps this key's times in another form, such as Unix numbers for text, so its row \
    cannot be found; give the key that form with cdm-convert, or convert the stored keys with --pre-sql";

/// The forms that a key's part can have, as bits.
const TEXT: u8 = 1;
const NUMBER: u8 = 2;
const BLOB: u8 = 4;

/// What is known of a key's stored spellings.
#[derive(Debug)]
pub struct Survey {
    number: usize,
    was_empty: bool,
    has_unusual: std::cell::Cell<bool>,
    /// For each part, the forms in which the table had it.
    forms: RefCell<Vec<u8>>,
}

/// By table and key, since a stream may return to a table many times.
pub type Surveys = HashMap<String, Rc<Survey>>;

#[derive(Debug)]
pub struct StoredKeys {
    kinds: Vec<Option<Type>>,
    exists: String,
    survey: Rc<Survey>,
}

/// The type of a column's values, if they are text and one of them has several spellings.
pub fn spelled_kind(field: &Column, column: &Column) -> Option<Type> {
    let Declared { affinity, kind } = Declared::parse(declared::declaration_of(column).unwrap_or_default());
    let kind = match kind {
        Some(Type::Timestamp) if field.kind == Type::TimestampTz => Type::TimestampTz,
        None | Some(Type::String(_)) if is_guessed_decimal(field) => return None,
        None | Some(Type::String(_)) => field.kind.clone(),
        Some(kind) => kind,
    };
    match kind {
        Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz | Type::Uuid => Some(kind),
        Type::Decimal(_) if matches!(affinity, Affinity::Text | Affinity::None) => Some(Type::Decimal(None)),
        _ => None,
    }
}

/// `1.1` and `1.10` may be two versions.
fn is_guessed_decimal(field: &Column) -> bool {
    field.guessed && matches!(field.kind, Type::Decimal(_))
}

/// Whether two spellings of one value may be two rows at the source.
pub fn goes_by_spelling(field: &Column) -> bool {
    declared::declaration_of(field).is_some() || is_guessed_decimal(field)
}

fn uuid_bytes(text: &str) -> Option<[u8; 16]> {
    let mut bytes = [0; 16];
    hex::decode_to_slice(text.trim_matches(['{', '}']).replace('-', ""), &mut bytes).ok().map(|()| bytes)
}

/// A zero stands for no time, among keys of any form.
fn form(cell: &Cell<'_>) -> u8 {
    match cell {
        Cell::Null | Cell::Integer(0) => 0,
        Cell::Integer(_) | Cell::Real(_) => NUMBER,
        Cell::Text(text) if text.parse().is_ok_and(f64::is_finite) => NUMBER,
        Cell::Text(_) | Cell::OtherText(_) => TEXT,
        Cell::Blob(_) => BLOB,
    }
}

fn usual_text(text: &str, kind: &Type) -> Option<String> {
    // To SQLite a time without a zone is in UTC.
    let time =
        || temporal::parse_timestamp(text).or_else(|| Some(temporal::parse_timestamptz(text)?.naive_utc()));
    let mut usual = String::with_capacity(36);
    match kind {
        Type::Date => {
            let midnight =
                temporal::parse_timestamp(text).filter(|time| time.time() == chrono::NaiveTime::MIN)?;
            temporal::push_date(&mut usual, midnight.date());
        }
        Type::Time => temporal::push_time(&mut usual, temporal::parse_time(text)?),
        Type::Timestamp => temporal::push_timestamp(&mut usual, time()?),
        Type::TimestampTz => temporal::push_timestamptz(&mut usual, time()?.and_utc().fixed_offset()),
        Type::Uuid => {
            usual.push_str(Value::Uuid(u128::from_be_bytes(uuid_bytes(text)?)).to_json().trim_matches('"'))
        }
        _ => usual.push_str(number::shortest(&number::plain(text)?)),
    }
    Some(usual)
}

/// The one cell that equal values share.
pub fn usual<'a>(cell: &Cell<'a>, kind: Option<&Type>) -> Cell<'a> {
    match (cell, kind) {
        (Cell::Real(number), _) if (*number as i64) as f64 == *number => Cell::Integer(*number as i64),
        (Cell::Text(text), Some(kind)) => {
            usual_text(text, kind).map_or_else(|| cell.clone(), |text| Cell::Text(text.into()))
        }
        _ => cell.clone(),
    }
}

pub fn read(value: ValueRef<'_>) -> Cell<'_> {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Real(number) => Cell::Real(number),
        ValueRef::Text(bytes) => str::from_utf8(bytes)
            .map_or_else(|_| Cell::OtherText(bytes.into()), |text| Cell::Text(text.into())),
        ValueRef::Blob(bytes) => Cell::Blob(bytes.into()),
    }
}

pub fn has_zone(cell: &Cell<'_>) -> bool {
    matches!(cell, Cell::Text(text) if temporal::parse_timestamptz(text).is_some())
}

/// The condition that a row has exactly the key whose parts are the parameters.
pub fn has_key(table: &Table, key: &[usize]) -> String {
    let test = |(&at, parameter): (&usize, usize)| {
        format!(
            "{0} = ?{parameter} AND {0} = ?{parameter} COLLATE BINARY",
            Sqlite.quote(&table.columns[at].name)
        )
    };
    key.iter().zip(1..).map(test).collect::<Vec<_>>().join(" AND ")
}

/// The parts of `key` that differ from the usual ones, if any does.
fn unusual_parts(key: &[Cell<'_>], usual: &[Cell<'_>]) -> Option<String> {
    let parts = key.iter().zip(usual).map(|pair| match pair {
        (Cell::Text(own), Cell::Text(usual)) if own != usual => &**own,
        _ => "",
    });
    parts.clone().any(|part| !part.is_empty()).then(|| parts.collect::<Vec<_>>().join(SEPARATOR))
}

impl StoredKeys {
    /// `kinds` has the [`spelled_kind`] of each part of `key`.
    pub fn new(
        connection: &Connection,
        table: &Table,
        key: &[usize],
        kinds: Vec<Option<Type>>,
        surveys: &mut Surveys,
    ) -> rusqlite::Result<Self> {
        let name = Sqlite.quote(&table.name);
        let select = format!(
            "SELECT {} FROM {name}",
            sql::list(&Sqlite, key.iter().map(|&at| &*table.columns[at].name))
        );
        let (exists, id) =
            (format!("SELECT 1 FROM {name} WHERE {}", has_key(table, key)), format!("{select} {kinds:?}"));
        if let Some(survey) = surveys.get(&id) {
            return Ok(Self { kinds, exists, survey: survey.clone() });
        }
        connection.execute_batch(CREATE)?;
        let mut select = connection.prepare(&select)?;
        let survey = Rc::new(Survey {
            number: surveys.len(),
            was_empty: !select.exists([])?,
            has_unusual: false.into(),
            forms: vec![0; key.len()].into(),
        });
        surveys.insert(id, survey.clone());
        let (keys, mut rows) = (Self { kinds, exists, survey }, select.raw_query());
        while let Some(row) = rows.next()? {
            let stored =
                (0..key.len()).map(|at| row.get_ref(at).map(read)).collect::<rusqlite::Result<Vec<_>>>()?;
            for (forms, cell) in keys.survey.forms.borrow_mut().iter_mut().zip(&stored) {
                *forms |= form(cell);
            }
            let usual = keys.usual(&stored);
            if let Some(parts) = unusual_parts(&stored, &usual) {
                keys.note(connection, &usual, &parts)?;
            }
        }
        Ok(keys)
    }

    pub fn was_empty(&self) -> bool {
        self.survey.was_empty
    }

    fn usual<'a>(&self, key: &[Cell<'a>]) -> Vec<Cell<'a>> {
        key.iter().zip(&self.kinds).map(|(cell, kind)| usual(cell, kind.as_ref())).collect()
    }

    fn id(&self, usual: &[Cell<'_>]) -> String {
        format!("{}{usual:?}", self.survey.number)
    }

    fn note(&self, connection: &Connection, usual: &[Cell<'_>], parts: &str) -> rusqlite::Result<()> {
        self.survey.has_unusual.set(true);
        connection.prepare_cached(NOTE)?.execute((self.id(usual), parts)).map(drop)
    }

    fn has(&self, connection: &Connection, key: &[Cell<'_>]) -> rusqlite::Result<bool> {
        let mut exists = connection.prepare_cached(&self.exists)?;
        key.iter().zip(1..).try_for_each(|(cell, parameter)| cell.bind(&mut exists, parameter))?;
        Ok(exists.raw_query().next()?.is_some())
    }

    /// The key with each UUID as its 16 bytes, if the table has that row so, or all of its rows.
    pub fn with_blobs<'a>(
        &self,
        connection: &Connection,
        key: &[Cell<'a>],
    ) -> rusqlite::Result<Option<Vec<Cell<'a>>>> {
        let (mut changed, mut is_mixed) = (None, false);
        for (at, &forms) in self.survey.forms.borrow().iter().enumerate() {
            if let (Cell::Text(text), Some(Type::Uuid), BLOB) = (&key[at], &self.kinds[at], forms & BLOB)
                && let Some(bytes) = uuid_bytes(text)
            {
                changed.get_or_insert_with(|| key.to_vec())[at] = Cell::Blob(bytes.into());
                is_mixed |= forms != BLOB;
            }
        }
        match changed {
            Some(blobs) if is_mixed && (self.has(connection, key)? || !self.has(connection, &blobs)?) => {
                Ok(None)
            }
            changed => Ok(changed),
        }
    }

    /// Whether the table lacks the key, and may have its time in another form. A number tells neither its unit nor its
    /// zone. With `may_mix`, the source can have several forms itself.
    pub fn may_be_in_other_form(
        &self,
        connection: &Connection,
        key: &[Cell<'_>],
        may_mix: bool,
    ) -> rusqlite::Result<bool> {
        let is_unlike = |((cell, kind), &forms): ((&Cell<'_>, &Option<Type>), &u8)| {
            let own = form(cell);
            matches!(kind, Some(Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz))
                && own != 0
                && forms & !own != 0
                && !(may_mix && forms & own != 0)
        };
        let has_unlike = key.iter().zip(&self.kinds).zip(self.survey.forms.borrow().iter()).any(is_unlike);
        Ok(has_unlike && !self.has(connection, key)?)
    }

    /// The key as the table has it, if that is otherwise. A key that it lacks is taken to be added.
    pub fn find<'a>(
        &self,
        connection: &Connection,
        key: &[Cell<'a>],
    ) -> rusqlite::Result<Option<Vec<Cell<'a>>>> {
        let mut usual = self.usual(key);
        let own_parts = unusual_parts(key, &usual);
        if own_parts.is_none() && !self.survey.has_unusual.get() || self.has(connection, key)? {
            return Ok(None);
        }
        if own_parts.is_some() && self.has(connection, &usual)? {
            return Ok(Some(usual));
        }
        let stored: Option<String> =
            connection.prepare_cached(FIND)?.query_row([self.id(&usual)], |row| row.get(0)).optional()?;
        let Some(stored) = stored else {
            return own_parts.map_or(Ok(()), |parts| self.note(connection, &usual, &parts)).map(|()| None);
        };
        for (cell, part) in usual.iter_mut().zip(stored.split(SEPARATOR)).filter(|(_, part)| !part.is_empty())
        {
            *cell = Cell::Text(Cow::Owned(part.into()));
        }
        Ok(Some(usual))
    }
}
