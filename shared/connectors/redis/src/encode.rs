//! A record as the commands that write it.
//!
//! An encoded row is how many commands it has (1 byte), its key's length (4), the key, and the commands.

use std::borrow::Cow;
use std::rc::Rc;

use cdm_base::Mode;
use cdm_bulk::Encoder;
use cdm_rows::Target;
use cdm_stream::{Column, Raw, Record, Reject, Type, codec, json};

use crate::keys::{Keys, is_value};
use crate::server::{push_argument, push_command, push_header};
use crate::staging::{EXPIRY_DELAY_MS, Expiring, Staging};
use crate::{ESCAPED_NAME, KEY_FIELD, SYSTEM, nesting, stored};

type Encoded<T> = Result<T, Box<Reject>>;

/// The script's words for a time to live that stays as it is, and for none.
const KEEP_TTL: i64 = 0;
const NO_TTL: i64 = -1;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Text,
    Json,
    /// Bytes that Redis held as they are. Those of other stores are written as base64.
    Binary,
}

pub struct RowEncoder {
    keys: Rc<Keys>,
    /// For each column that is stored in the value, its position and its field's name.
    fields: Vec<(usize, Vec<u8>)>,
    forms: Vec<Form>,
    expiry: Option<usize>,
    field_expiries: Option<usize>,
    mode: Mode,
    /// The records are whole keys from Redis, so one with no expiry has none at the source.
    are_whole: bool,
    ttl: Option<u64>,
    staging: Option<Staging>,
    script: String,
    key: Vec<u8>,
    /// Where the last part of the key starts.
    last_part: usize,
    values: Vec<u8>,
    removals: Vec<u8>,
    /// Each field that expires, and its time to live.
    field_ttls: Vec<u8>,
}

/// The number of commands, the key and the commands of an encoded row.
pub fn parts(row: &[u8]) -> (u8, &[u8], &[u8]) {
    let length = u32::from_le_bytes([row[1], row[2], row[3], row[4]]) as usize;
    (row[0], &row[5..5 + length], &row[5 + length..])
}

fn into_bytes(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}

fn bytes<'a>(record: Record<'_>, column: usize, value: Raw<'a>, form: Form) -> Encoded<Cow<'a, [u8]>> {
    match form {
        Form::Text => Ok(into_bytes(value.text())),
        Form::Json => Ok(into_bytes(json::value_to_document(value))),
        Form::Binary => match codec::decode(&*value.text()) {
            Some(bytes) => Ok(bytes.into()),
            None => Err(record.reject_column(column, "not valid base64").into()),
        },
    }
}

impl RowEncoder {
    pub fn new(
        target: &Target,
        keys: Rc<Keys>,
        ttl: Option<u64>,
        staging: Option<Staging>,
        script: String,
    ) -> Self {
        let columns = &target.table.columns;
        let is_native =
            |column: &Column| column.native.as_ref().is_some_and(|native| native.starts_with(SYSTEM));
        // A database in between keeps neither settings nor native types, but it keeps this name.
        let was_in_redis = keys.is_from_redis || columns.iter().any(|column| column.name == KEY_FIELD);
        let form = |column: &Column| match column.kind {
            Type::Json => Form::Json,
            Type::Bytes if was_in_redis || is_native(column) => Form::Binary,
            _ => Form::Text,
        };
        let field = |(position, column): (usize, &Column)| match column.native.as_deref() {
            Some(ESCAPED_NAME) => (position, stored::unescape_name(&column.name)),
            _ => (position, column.name.clone().into_bytes()),
        };
        Self {
            fields: columns.iter().enumerate().filter(|(_, column)| is_value(column)).map(field).collect(),
            forms: columns.iter().map(form).collect(),
            expiry: columns.iter().position(crate::is_expiry),
            field_expiries: columns.iter().position(crate::is_field_expiries),
            keys,
            mode: target.mode,
            are_whole: target.mode == Mode::Upsert && target.has_whole_rows_of(SYSTEM),
            ttl,
            staging,
            script,
            key: Vec::new(),
            last_part: 0,
            values: Vec::new(),
            removals: Vec::new(),
            field_ttls: Vec::new(),
        }
    }

    pub fn expiring(&self) -> Expiring {
        match (self.field_expiries, self.expiry) {
            (Some(_), _) => Expiring::Fields,
            (None, Some(_)) => Expiring::Keys,
            (None, None) => Expiring::Nothing,
        }
    }

    pub fn encode_delete(&mut self, record: Record<'_>, out: &mut Vec<u8>) -> Encoded<()> {
        self.make_key(record)?;
        out.push(1);
        out.extend_from_slice(&(self.key.len() as u32).to_le_bytes());
        out.extend_from_slice(&self.key);
        push_command(out, &[b"UNLINK", &self.key]);
        Ok(())
    }

    /// In milliseconds.
    fn time_to_live(&self, record: Record<'_>) -> Encoded<i64> {
        match (self.ttl, self.expiry.and_then(|column| Some((column, record.get(column)?)))) {
            // Staged keys get it at the commit.
            (Some(_), _) if self.staging.is_some() => Ok(KEEP_TTL),
            (Some(ttl), _) => Ok(ttl as i64),
            (None, None) if self.are_whole => Ok(NO_TTL),
            (None, None) => Ok(KEEP_TTL),
            (None, Some((_, time))) if time.is_null() => Ok(NO_TTL),
            (None, Some((column, time))) => self.time_until(record, column, time),
        }
    }

    fn time_until(&self, record: Record<'_>, column: usize, time: Raw<'_>) -> Encoded<i64> {
        let Ok(time) = time.text().parse::<i64>() else {
            return Err(record.reject_column(column, "not a count of milliseconds since 1970").into());
        };
        let delay = if self.staging.is_some() { EXPIRY_DELAY_MS } else { 0 };
        Ok(time.saturating_sub(stored::now_ms()).max(1).saturating_add(delay))
    }

    /// Returns how many arguments there are: two for each field of the record that expires.
    fn expiring_fields(&mut self, record: Record<'_>) -> Encoded<usize> {
        self.field_ttls.clear();
        let Some(column) = self.field_expiries.filter(|_| self.ttl.is_none()) else { return Ok(0) };
        let (columns, mut arguments) = (&record.table().columns, 0);
        for (name, time) in record.get(column).and_then(Raw::members).unwrap_or_default() {
            let is_its_column = |(at, _): &&(usize, Vec<u8>)| {
                *columns[*at].source_name.as_ref().unwrap_or(&columns[*at].name) == name
            };
            let field = match self.fields.iter().find(is_its_column) {
                Some((_, field)) => &field[..],
                None if record.extras().any(|(other, _)| other == name) => name.as_bytes(),
                None => continue,
            };
            if !self.keys.layout.is_hash() {
                let reason = "a value within a string cannot expire by itself; see --redis-ttl";
                return Err(record.reject_column(column, reason).into());
            }
            let ttl = self.time_until(record, column, time)?;
            push_argument(&mut self.field_ttls, field);
            push_argument(&mut self.field_ttls, itoa::Buffer::new().format(ttl).as_bytes());
            arguments += 2;
        }
        Ok(arguments)
    }

    /// Returns whether it was made from the key's fields.
    fn make_key(&mut self, record: Record<'_>) -> Encoded<bool> {
        self.key.clear();
        self.key.extend_from_slice(self.keys.prefix.as_bytes());
        if let Some((_, own)) = record.extras().find(|(name, value)| *name == KEY_FIELD && !value.is_null()) {
            self.key.extend_from_slice(own.text().as_bytes());
            return Ok(false);
        }
        if self.keys.parts.is_empty() {
            return Err(record.reject("it has no key; give --key").into());
        }
        let separator = self.keys.layout.key_separator().as_bytes();
        for (index, column) in self.keys.parts.iter().map(|part| part.column).enumerate() {
            let Some(part) = record.get(column).filter(|value| !value.is_null()) else {
                return Err(record.reject_column(column, "a key cannot be null").into());
            };
            let form = if self.forms[column] == Form::Binary { Form::Binary } else { Form::Text };
            self.last_part = self.key.len();
            self.key.extend_from_slice(&bytes(record, column, part, form)?);
            if index + 1 < self.keys.parts.len() && !end_with(&mut self.key, self.last_part, separator) {
                let reason = "holds the key separator; see --redis-key-separator";
                return Err(record.reject_column(column, reason).into());
            }
        }
        Ok(true)
    }

    /// Returns how many arguments there are to set, and how many to remove.
    fn hash(&mut self, record: Record<'_>) -> Encoded<(usize, usize)> {
        let (mut values, mut removals) = (0, 0);
        let mut put = |name: &[u8], value: Option<&[u8]>| match value {
            Some(value) => {
                push_argument(&mut self.values, name);
                push_argument(&mut self.values, value);
                values += 2;
            }
            None if self.mode == Mode::Upsert => {
                push_argument(&mut self.removals, name);
                removals += 1;
            }
            None => {}
        };
        for (column, name) in &self.fields {
            match record.get(*column) {
                None => {}
                Some(value) if value.is_null() => put(name, None),
                Some(value) => put(name, Some(&bytes(record, *column, value, self.forms[*column])?)),
            }
        }
        for (name, value) in record.extras().filter(|(name, _)| *name != KEY_FIELD) {
            put(name.as_bytes(), (!value.is_null()).then(|| value.text()).as_deref().map(str::as_bytes));
        }
        if values == 0 {
            return Err(record.reject("it has no value, and a hash cannot be empty").into());
        }
        Ok((values, removals))
    }

    fn string(&mut self, record: Record<'_>) -> Encoded<(usize, usize)> {
        if let Some((name, value)) = record.extras().find(|(name, _)| *name != KEY_FIELD) {
            let reject = record.reject("a string has no place for this field");
            return Err(reject.field(name, Some(value.json())).into());
        }
        let layout = &self.keys.layout;
        let (separator, null) = (layout.value_separator().as_bytes(), layout.null().as_bytes());
        let is_verbatim = self.keys.is_from_redis && self.fields.len() == 1;
        let mut joined = Vec::new();
        for &(column, _) in &self.fields {
            let refuse = |reason| Err(record.reject_column(column, reason).into());
            let start = joined.len();
            match record.get(column) {
                None if self.mode == Mode::Upsert => {
                    return refuse("is missing, and a string is only replaced whole");
                }
                Some(value) if !value.is_null() => {
                    joined.extend_from_slice(&bytes(record, column, value, self.forms[column])?);
                    if joined[start..] == *null && !is_verbatim {
                        return refuse("would read back as null; see --redis-null");
                    }
                }
                _ => joined.extend_from_slice(null),
            }
            if !end_with(&mut joined, start, separator) && !is_verbatim {
                return refuse("holds the value separator; see --redis-value-separator");
            }
        }
        push_argument(&mut self.values, joined.strip_suffix(separator).unwrap_or_default());
        Ok((1, 0))
    }

    /// For a key that could be another table's: the field that tells, and what it holds in this table's row.
    fn guard(&self, record: Record<'_>) -> Option<[&[u8]; 2]> {
        let (part, value) = (self.keys.parts.last()?, &self.key[self.last_part..]);
        nesting::find(value, self.keys.layout.key_separator().as_bytes())?;
        let is_stored = self.keys.layout.is_hash() && is_value(&record.table().columns[part.column]);
        is_stored.then_some([part.name.as_bytes(), value])
    }
}

impl Encoder for RowEncoder {
    fn encode(&mut self, record: Record<'_>, out: &mut Vec<u8>) -> Encoded<()> {
        let is_from_fields = self.make_key(record)?;
        self.values.clear();
        self.removals.clear();
        let is_hash = self.keys.layout.is_hash();
        let (values, removals) = if is_hash { self.hash(record)? } else { self.string(record)? };
        let expiring = self.expiring_fields(record)?;
        let (key, ttl) = (&self.key[..], self.time_to_live(record)?);
        let guard = if is_from_fields { self.guard(record) } else { None };
        self.keys.note_written(key);
        // The common case needs no script, since these commands refuse a key of another type by themselves.
        let is_plain =
            is_hash && self.mode == Mode::Upsert && ttl == KEEP_TTL && expiring == 0 && guard.is_none();
        out.push(if is_plain && removals > 0 { 2 } else { 1 });
        out.extend_from_slice(&(key.len() as u32).to_le_bytes());
        out.extend_from_slice(key);
        if is_plain {
            for (name, count, arguments) in
                [(b"HSET", values, &self.values), (b"HDEL", removals, &self.removals)]
            {
                if count > 0 {
                    push_header(out, b'*', 2 + count);
                    push_argument(out, name);
                    push_argument(out, key);
                    out.extend_from_slice(arguments);
                }
            }
            return Ok(());
        }
        let staged = self.staging.as_ref().map(|staging| staging.key_for(key));
        let mode = match self.mode {
            Mode::Upsert | Mode::Sync => "upsert",
            Mode::Skip => "skip",
            Mode::Append | Mode::Replace | Mode::Fail => "append",
        };
        let (mut ttl_text, mut last) = (itoa::Buffer::new(), itoa::Buffer::new());
        push_header(out, b'*', 11 + usize::from(staged.is_some()) + values + removals + expiring);
        let head = ["EVALSHA", &self.script, if staged.is_some() { "2" } else { "1" }].map(str::as_bytes);
        let tail = [self.keys.layout.type_name(), mode, ttl_text.format(ttl), last.format(6 + values)];
        let words = head.into_iter().chain(staged.as_deref()).chain([key]).chain(tail.map(str::as_bytes));
        for word in words.chain(guard.unwrap_or_default()) {
            push_argument(out, word);
        }
        out.extend_from_slice(&self.values);
        out.extend_from_slice(&self.removals);
        out.extend_from_slice(&self.field_ttls);
        push_argument(out, last.format(expiring).as_bytes());
        Ok(())
    }
}

/// Appends the separator, and says whether a reader that starts at `start` would first find it there.
fn end_with(text: &mut Vec<u8>, start: usize, separator: &[u8]) -> bool {
    let length = text.len() - start;
    text.extend_from_slice(separator);
    nesting::find(&text[start..], separator) == Some(length)
}
