//! The first pass of a read: which keys are the table's, and what its columns are.

use std::collections::HashMap;

use cdm_base::Result;
use cdm_stream::{Column, MAX_COLUMNS, PathPart, Table, Type};

use crate::flags::{Kind, Layout, NestedKeys, ReadArgs};
use crate::nesting::{self, Owner};
use crate::scan::scan;
use crate::server::Servers;
use crate::stored::{self, Stored};
use crate::{ESCAPED_NAME, EXPIRY_FIELD, FIELD_EXPIRIES, KEY_FIELD, Origin, SYSTEM};

type Fields<'a> = [(Option<&'a [u8]>, &'a [u8])];

/// How the keys under a prefix are read.
#[derive(Clone)]
pub struct Reading {
    pub prefix: String,
    pub layout: Layout,
    /// Whether a string is several values.
    pub splits: bool,
    /// Whether a key with a further separator is judged by its values, and not simply taken.
    judges: bool,
    /// The name or else the position of the value that repeats the key in the rows with no such separator.
    key_field: Option<(Option<Vec<u8>>, usize)>,
}

impl Reading {
    pub fn owner(&self, key: &[u8], fields: &Fields<'_>) -> Owner {
        let (rest, separator) = (&key[self.prefix.len()..], self.layout.key_separator().as_bytes());
        if !self.judges || nesting::find(rest, separator).is_none() {
            return Owner::This;
        }
        let held = match &self.key_field {
            Some((Some(name), _)) => fields.iter().find(|field| field.0 == Some(name)),
            Some((None, position)) => fields.get(*position),
            None => None,
        };
        let values = Vec::from_iter(fields.iter().map(|field| field.1));
        self.layout.settle(nesting::owner(rest, separator, &values, held.map(|field| field.1)))
    }
}

#[derive(Default)]
struct Survey {
    /// Each column's name as it is stored, and whether any of its values is not UTF-8.
    columns: Vec<(Vec<u8>, bool)>,
    positions: HashMap<Vec<u8>, usize>,
    rows: u64,
    other_types: u64,
    has_binary: bool,
    has_binary_key: bool,
    has_expiry: bool,
    has_field_expiries: bool,
    /// The columns that have held the key in every row, and in every row with no further separator.
    like_the_key: Option<Vec<usize>>,
    like_a_flat_key: Option<Vec<usize>>,
    /// For each column, how many more of its values are a part of their key than are not.
    in_the_key: Vec<i64>,
    /// How many keys with a further separator seem to be this table's, another's, and neither.
    nested: [u64; 3],
    /// One that does not seem to be this table's.
    doubtful_key: Vec<u8>,
}

fn narrow(candidates: &mut Option<Vec<usize>>, holders: &[usize]) {
    candidates.get_or_insert_with(|| holders.to_vec()).retain(|position| holders.contains(position));
}

/// Whether `key` has `value` in it, and not just as a piece of a longer word or number.
fn is_part_of(key: &[u8], value: &[u8]) -> bool {
    let is_gap = |at: usize| key.get(at).is_none_or(|byte| !byte.is_ascii_alphanumeric());
    let Some(last) = key.len().checked_sub(value.len()).filter(|_| !value.is_empty()) else { return false };
    (0..=last)
        .any(|at| (at == 0 || is_gap(at - 1)) && is_gap(at + value.len()) && key[at..].starts_with(value))
}

impl Survey {
    fn take(servers: &mut Servers, reading: &Reading, args: &ReadArgs, limit: Option<u64>) -> Result<Self> {
        let mut survey = Self::default();
        for name in &args.redis_fields {
            survey.add_column(name.as_bytes().to_vec());
        }
        let fields_can_expire = reading.layout.is_hash() && stored::fields_can_expire(servers)?;
        scan(servers, &reading.prefix, |servers, primary, keys| {
            let (mut own_keys, values) =
                (Vec::new(), Stored::fetch(servers, primary, &keys, &reading.layout)?);
            if fields_can_expire && !survey.has_field_expiries {
                survey.has_field_expiries =
                    stored::field_expiries(servers, primary, &keys, &values)?.iter().any(Option::is_some);
            }
            for (stored, key) in values.iter().zip(keys) {
                survey.other_types += u64::from(matches!(stored, Stored::OtherType));
                let fields = stored.fields(&reading.layout, reading.splits);
                if fields.is_empty() {
                    continue;
                }
                match reading.owner(&key, &fields) {
                    Owner::This => survey.observe(reading, args, &key, &fields),
                    Owner::Other => continue,
                    Owner::Unknown => return Err(nesting::undecided(&reading.prefix, &key)),
                }
                own_keys.push(key);
            }
            if !survey.has_expiry {
                survey.has_expiry =
                    stored::expiries(servers, primary, &own_keys)?.iter().any(Option::is_some);
            }
            Ok(limit.is_none_or(|limit| survey.rows < limit))
        })?;
        Ok(survey)
    }

    fn add_column(&mut self, name: Vec<u8>) -> usize {
        self.positions.insert(name.clone(), self.columns.len());
        self.columns.push((name, false));
        self.in_the_key.push(0);
        self.columns.len() - 1
    }

    fn observe(&mut self, reading: &Reading, args: &ReadArgs, key: &[u8], fields: &Fields<'_>) {
        let (rest, separator) = (&key[reading.prefix.len()..], reading.layout.key_separator().as_bytes());
        let takes_more = args.redis_fields.is_empty()
            && (self.rows == 0 || (reading.layout.is_hash() && !args.redis_same_fields));
        let mut holders = Vec::new();
        for (index, &(name, value)) in fields.iter().enumerate() {
            let is_binary = str::from_utf8(value).is_err();
            self.has_binary |= is_binary;
            let known = match name {
                Some(name) => self.positions.get(name).copied(),
                None => (index < self.columns.len()).then_some(index),
            };
            // Only a column can say that it is binary.
            let needs_column = name.is_some_and(|name| is_binary || str::from_utf8(name).is_err());
            let position = match known {
                Some(position) => position,
                None if name.is_some_and(crate::is_reserved) || self.columns.len() + 3 >= MAX_COLUMNS => {
                    continue;
                }
                None if takes_more || needs_column => {
                    self.add_column(name.map_or_else(|| format!("column{}", index + 1).into(), Into::into))
                }
                None => continue,
            };
            self.columns[position].1 |= is_binary;
            self.in_the_key[position] += if is_part_of(rest, value) { 1 } else { -1 };
            if value == rest {
                holders.push(position);
            }
        }
        self.rows += 1;
        self.has_binary_key |= str::from_utf8(rest).is_err();
        narrow(&mut self.like_the_key, &holders);
        if nesting::find(rest, separator).is_none() {
            return narrow(&mut self.like_a_flat_key, &holders);
        }
        let owner =
            nesting::owner(rest, separator, &Vec::from_iter(fields.iter().map(|field| field.1)), None);
        self.nested[owner as usize] += 1;
        if owner != Owner::This {
            self.doubtful_key = key.to_vec();
        }
    }

    /// Keys can be judged by their values only in a table whose rows hold their keys.
    fn decide_on_nested_keys(&self, reading: &mut Reading) -> Result<()> {
        let [own, other, unknown] = self.nested;
        let flat_key = self.like_a_flat_key.as_ref().map(|columns| columns.first());
        let rows_hold_keys = match flat_key {
            Some(column) => column.is_some(),
            None => own > unknown,
        };
        if let Some(Some(&position)) = flat_key {
            reading.key_field =
                Some((reading.layout.is_hash().then(|| self.columns[position].0.clone()), position));
        }
        reading.judges = match reading.layout.redis_nested_keys {
            Some(choice) => choice == NestedKeys::Other,
            None if !rows_hold_keys && other > unknown => {
                return Err(nesting::undecided(&reading.prefix, &self.doubtful_key));
            }
            None => rows_hold_keys,
        };
        Ok(())
    }

    fn table(self, open: bool) -> Table {
        let kind = |is_binary| if is_binary { Type::Bytes } else { Type::TEXT };
        let column = |(name, is_binary): (Vec<u8>, bool)| match String::from_utf8(name) {
            Ok(name) => Column::new(name, kind(is_binary)),
            Err(name) => Column {
                native: Some(ESCAPED_NAME.into()),
                ..Column::new(stored::escape_name(name.as_bytes()), kind(is_binary))
            },
        };
        let mut columns = Vec::from_iter(self.columns.into_iter().map(column));
        let key = match self.like_the_key.and_then(|positions| positions.first().copied()) {
            Some(position) => columns[position].name.clone(),
            None => {
                // Most values are enough, since a field may have changed after its key was made.
                let mut path = None;
                for (column, _) in columns.iter_mut().zip(self.in_the_key).filter(|(_, lead)| *lead > 0) {
                    (column.path, path) = (Some(PathPart::Folder), Some(PathPart::Whole));
                }
                columns.insert(0, Column { path, ..Column::new(KEY_FIELD, kind(self.has_binary_key)) });
                KEY_FIELD.into()
            }
        };
        for column in columns.iter_mut().filter(|column| column.kind == Type::Bytes) {
            column.native.get_or_insert_with(|| format!("{SYSTEM}:binary"));
        }
        let open = open || columns.len() + 3 >= MAX_COLUMNS;
        if self.has_field_expiries {
            columns.push(Column { only_for: Some(SYSTEM.into()), ..Column::new(FIELD_EXPIRIES, Type::Json) });
            // So that a field that is renamed keeps its expiry.
            for column in &mut columns {
                column.source_name = Some(column.name.clone());
            }
        }
        if self.has_expiry {
            columns.push(Column { only_for: Some(SYSTEM.into()), ..Column::new(EXPIRY_FIELD, Type::Int64) });
        }
        Table { key: vec![key], open, store: Some(SYSTEM.into()), whole: true, ..Table::new("", columns) }
    }
}

/// Also says whether the table has a row. Every shard arrives at the same result.
pub fn describe(
    servers: &mut Servers,
    prefix: String,
    args: &ReadArgs,
    limit: Option<u64>,
) -> Result<(Reading, Table, bool)> {
    let splits = args.redis_fields.len() != 1;
    let mut reading = Reading { prefix, layout: args.layout.clone(), splits, judges: false, key_field: None };
    let mut survey = Survey::take(servers, &reading, args, limit)?;
    let names_columns = !args.redis_fields.is_empty() || args.redis_same_fields;
    let mut holds_strings = false;
    if survey.rows == 0 && survey.other_types > 0 && args.layout.redis_layout.is_none() && !names_columns {
        (reading.layout.redis_layout, reading.splits, holds_strings) = (Some(Kind::String), false, true);
        survey = Survey::take(servers, &reading, args, limit)?;
    } else if survey.has_binary && !args.layout.is_hash() && !names_columns && !args.layout.names_separator()
    {
        // A tab in a serialised object separates nothing.
        reading.splits = false;
        survey = Survey::take(servers, &reading, args, limit)?;
    }
    survey.decide_on_nested_keys(&mut reading)?;
    let [own, other, unknown] = survey.nested;
    if reading.judges && (other + unknown > 0 || (own > 0 && reading.key_field.is_some())) {
        survey = Survey::take(servers, &reading, args, limit)?;
    }
    let has_rows = survey.rows + survey.other_types > 0;
    let holds_hashes = reading.layout.is_hash() && survey.rows > 0;
    let mut table = survey.table(names_columns && reading.layout.is_hash());
    table.set_settings(SYSTEM, &Origin { holds_strings }, Vec::new())?;
    if holds_strings || holds_hashes {
        table.set_layout(if holds_strings { "strings" } else { "hashes" });
    }
    Ok((reading, table, has_rows))
}
