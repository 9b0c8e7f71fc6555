//! The types that a collection's fields usually have, which outrank those that were guessed from a file.
//!
//! A CSV file spells the text `12345` like the number, and a double like a decimal.

use std::collections::{HashMap, HashSet};

use cdm_base::Result;
use cdm_base::retry::retry;
use cdm_stream::{Column, Raw, RawKind, Table, Type};
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Bson, Document, doc};

use crate::ID;
use crate::encode::{Dialect, Encoded, push_column, push_json, push_string, push_typed};
use crate::server::{Server, is_denial};
use crate::statement::is_special;
use crate::stored_values::SAMPLE;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Usual {
    Text,
    Int32,
    Double,
    /// What a JavaScript client stores: whichever holds the number.
    Int32OrDouble,
    Bytes,
    Uuid,
    Other,
    Mixed,
}

#[derive(Default)]
pub struct UsualTypes {
    fields: HashMap<String, Usual>,
    /// JSON says by itself what is a number or a truth value.
    is_json: bool,
}

fn type_of(value: &Bson) -> Option<Usual> {
    Some(match value {
        Bson::Null => return None,
        Bson::String(_) => Usual::Text,
        Bson::Int32(_) => Usual::Int32,
        Bson::Double(_) => Usual::Double,
        Bson::Binary(binary) if binary.subtype == BinarySubtype::Generic => Usual::Bytes,
        Bson::Binary(binary) if binary.subtype == BinarySubtype::Uuid => Usual::Uuid,
        _ => Usual::Other,
    })
}

impl UsualTypes {
    /// Keys are left to `StoredKeys`.
    pub fn new(server: &Server, collection: &str, table: &Table, key: &[usize]) -> Result<Self> {
        let mut names = Vec::new();
        for (at, column) in table.columns.iter().enumerate() {
            let is_key = key.contains(&at) || column.name == ID;
            if column.guessed && column.kind != Type::Json && !is_key && !is_special(&column.name) {
                names.push(&column.name);
            }
        }
        if names.is_empty() || table.store.is_some() {
            return Ok(Self::default());
        }
        let projection = Document::from_iter(names.iter().map(|&name| (name.clone(), 1.into())));
        let find = doc! { "find": collection, "projection": projection, "limit": SAMPLE };
        let sample = match retry(|| server.all(&find)) {
            Err(error) if is_denial(&error) => return Ok(Self::default()),
            sample => sample?,
        };
        let mut fields = HashMap::new();
        for name in names {
            let types: HashSet<_> = sample.iter().filter_map(|found| type_of(found.get(name)?)).collect();
            let usual = match Vec::from_iter(types)[..] {
                [] => continue,
                [only] => only,
                [Usual::Int32, Usual::Double] | [Usual::Double, Usual::Int32] => Usual::Int32OrDouble,
                _ => Usual::Mixed,
            };
            fields.insert(name.clone(), usual);
        }
        Ok(Self { fields, is_json: table.open })
    }

    pub fn is_text(&self, name: &str) -> bool {
        self.fields.get(name) == Some(&Usual::Text)
    }

    /// The fields in which only the stored value can tell what a text file means.
    pub fn mixed(&self) -> Vec<String> {
        let mixed = self.fields.iter().filter(|(_, usual)| **usual == Usual::Mixed && !self.is_json);
        mixed.map(|(name, _)| name.clone()).collect()
    }

    /// A value that the usual type cannot hold exactly keeps its own.
    pub fn push(&self, out: &mut Vec<u8>, value: Raw<'_>, column: &Column) -> Encoded {
        let Some(usual) = self.fields.get(&column.name) else { return push_column(out, value, column) };
        let kind = match (usual, value.kind()) {
            (Usual::Text, RawKind::String) => return Ok(push_string(out, &value.text())),
            (Usual::Text, RawKind::Number | RawKind::Bool) if !self.is_json => {
                return Ok(push_string(out, value.json()));
            }
            (Usual::Int32OrDouble, RawKind::Number) => return push_json(out, value, Dialect::Plain),
            (Usual::Int32, RawKind::Number) if column.kind == Type::Int64 => Type::Int32,
            (Usual::Double, RawKind::Number) => Type::Float64,
            (Usual::Bytes, RawKind::String) => Type::Bytes,
            (Usual::Uuid, RawKind::String) => Type::Uuid,
            _ => return push_column(out, value, column),
        };
        push_typed(out, value, &kind).or_else(|_| push_column(out, value, column))
    }
}
