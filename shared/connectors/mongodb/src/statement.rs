//! A record as a document to insert, or as the statement that upserts it.

use cdm_base::{Mode, Result, fail};
use cdm_bulk::Encoder;
use cdm_rows::Target;
use cdm_stream::{Column, Raw, Record, Reject, bson};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::spec::ElementType;

use crate::ID;
use crate::encode::{Dialect, Encoded, document, element, fixed, push_column, push_json, push_string};
use crate::usual_types::UsualTypes;

const MAX_DOCUMENT_BYTES: usize = 16 << 20;

pub struct Statements {
    mode: Mode,
    pub key: Vec<usize>,
    pub id: Option<usize>,
    /// The collection would take keys that differ, as in case, for the same.
    pub has_collation: bool,
    /// An upsert keeps nothing of the stored document but its `_id`.
    pub replaces_documents: bool,
    pub usual_types: UsualTypes,
    others: Dialect,
    /// The encoded elements: `_id`, and all the rest.
    id_element: Vec<u8>,
    elements: Vec<u8>,
}

/// An update reads such a name as a path or an operator.
pub fn is_special(name: &str) -> bool {
    name.is_empty() || name.contains('.') || name.starts_with('$')
}

fn embed(out: &mut Vec<u8>, name: &str, fill: impl FnOnce(&mut Vec<u8>) -> Encoded<()>) -> Encoded<()> {
    element(out, name, |out| document(out, fill))
}

fn embed_array(out: &mut Vec<u8>, name: &str, fill: impl FnOnce(&mut Vec<u8>) -> Encoded<()>) -> Encoded<()> {
    element(out, name, |out| document(out, fill).map(|_| ElementType::Array))
}

fn embed_elements(out: &mut Vec<u8>, name: &str, parts: &[&[u8]]) -> Encoded<()> {
    embed(out, name, |out| {
        parts.iter().for_each(|part| out.extend_from_slice(part));
        Ok(())
    })
}

impl Statements {
    pub fn new(target: &Target) -> Result<Self> {
        let table = &target.table;
        let id = table.names().position(|name| name == ID);
        let key = if target.key.is_empty() { id.into_iter().collect() } else { target.key.clone() };
        if key.is_empty() && target.needs_key() {
            fail!("--mode {} needs a key, and the stream has none; give --key", target.mode);
        }
        if let Some(name) = key.iter().map(|&part| &table.columns[part].name).find(|name| is_special(name)) {
            fail!("MongoDB cannot match on the field {name:?}; see cdm-map --rename");
        }
        let others = if bson::marks_other_fields(table) {
            Dialect::Extended
        } else if table.store.is_none() {
            Dialect::Undeclared
        } else {
            Dialect::Plain
        };
        Ok(Self {
            mode: target.mode,
            key,
            id,
            has_collation: false,
            replaces_documents: false,
            usual_types: UsualTypes::default(),
            others,
            id_element: Vec::new(),
            elements: Vec::new(),
        })
    }
}

impl Encoder for Statements {
    fn encode(&mut self, record: Record<'_>, out: &mut Vec<u8>) -> Result<(), Box<Reject>> {
        if let Some(&part) = self
            .key
            .iter()
            .find(|&&part| record.get(part).is_none_or(|value| value.is_null() && Some(part) != self.id))
        {
            return Err(record.reject_column(part, "a key cannot be null").into());
        }
        self.encode_fields(record)?;
        if self.id_element.len() + self.elements.len() + 5 > MAX_DOCUMENT_BYTES {
            return Err(record.reject("larger than MongoDB's limit of 16 MiB").into());
        }
        let encoded = match self.mode {
            Mode::Upsert | Mode::Skip => document(out, |out| self.upsert(record, out)),
            _ => document(out, |out| {
                // With an id of its own, a document that is sent twice is stored once.
                if self.id_element.is_empty() {
                    element(out, ID, |out| fixed(out, &ObjectId::new().bytes(), ElementType::ObjectId))?;
                }
                out.extend_from_slice(&self.id_element);
                out.extend_from_slice(&self.elements);
                Ok(())
            }),
        };
        encoded.map(drop).map_err(|reason| record.reject(reason).into())
    }
}

impl Statements {
    /// A regular expression ignores the collation, and `$eq` still finds the document by its index.
    fn push_match(&self, out: &mut Vec<u8>, value: Raw<'_>, column: &Column) -> Encoded<()> {
        let start = out.len();
        element(out, "$eq", |out| push_column(out, value, column))?;
        if !self.has_collation || out[start] != ElementType::String as u8 {
            return Ok(());
        }
        let text = String::from_utf8_lossy(&out[start + "_$eq_".len() + 4..out.len() - 1]);
        let escape = |letter: char| match letter {
            _ if letter.is_ascii_alphanumeric() => letter.to_string(),
            _ => format!("\\x{{{:x}}}", u32::from(letter)),
        };
        let pattern = format!("\\A{}\\z", String::from_iter(text.chars().map(escape)));
        element(out, "$regex", |out| Ok(push_string(out, &pattern)))
    }

    fn encode_fields(&mut self, record: Record<'_>) -> Result<(), Box<Reject>> {
        self.id_element.clear();
        self.elements.clear();
        for (index, column) in record.table().columns.iter().enumerate() {
            let Some(value) = record.get(index) else { continue };
            let out = if Some(index) == self.id { &mut self.id_element } else { &mut self.elements };
            element(out, &column.name, |out| self.usual_types.push(out, value, column))
                .map_err(|reason| record.reject_column(index, reason))?;
        }
        for (name, value) in record.extras() {
            let out = if name == ID { &mut self.id_element } else { &mut self.elements };
            element(out, name, |out| push_json(out, value, self.others))
                .map_err(|reason| record.reject(reason).field(name, Some(value.json())))?;
        }
        Ok(())
    }

    pub fn encode_delete(&self, record: Record<'_>, out: &mut Vec<u8>) -> Result<(), Box<Reject>> {
        // A query that lacks a part of the key would match other documents.
        if let Some(&part) = self.key.iter().find(|&&part| record.get(part).is_none()) {
            return Err(record.reject_column(part, "the key has no value").into());
        }
        let encoded = document(out, |out| {
            self.push_query(record, out)?;
            element(out, "limit", |out| fixed(out, &0i32.to_le_bytes(), ElementType::Int32))
        });
        encoded.map(drop).map_err(|reason| record.reject(reason).into())
    }

    fn push_query(&self, record: Record<'_>, out: &mut Vec<u8>) -> Encoded<()> {
        embed(out, "q", |out| {
            self.key
                .iter()
                .filter_map(|&part| Some((&record.table().columns[part], record.get(part)?)))
                .try_for_each(|(column, value)| {
                    embed(out, &column.name, |out| self.push_match(out, value, column))
                })
        })
    }

    fn upsert(&self, record: Record<'_>, out: &mut Vec<u8>) -> Encoded<()> {
        element(out, "upsert", |out| fixed(out, &[1], ElementType::Boolean))?;
        self.push_query(record, out)?;
        let (id, rest) = (&self.id_element[..], &self.elements[..]);
        match self.mode {
            Mode::Upsert if self.replaces_documents => embed_elements(out, "u", &[id, rest]),
            _ if record.fields().any(|(name, _)| is_special(name)) => self.merge(out),
            Mode::Upsert if !rest.is_empty() => embed(out, "u", |out| {
                embed_elements(out, "$set", &[rest])?;
                if id.is_empty() { Ok(()) } else { embed_elements(out, "$setOnInsert", &[id]) }
            }),
            _ => embed(out, "u", |out| embed_elements(out, "$setOnInsert", &[id, rest])),
        }
    }

    /// The slower form of an upsert, which takes every name literally. A stored `_id` is kept.
    fn merge(&self, out: &mut Vec<u8>) -> Encoded<()> {
        if self.mode == Mode::Skip {
            return Err("--mode skip cannot write a field whose name has a dot or starts with $".into());
        }
        let layers = |out: &mut Vec<u8>| {
            embed(out, "0", |out| embed_elements(out, "$literal", &[&self.id_element]))?;
            element(out, "1", |out| Ok(push_string(out, "$$ROOT")))?;
            embed(out, "2", |out| embed_elements(out, "$literal", &[&self.elements]))
        };
        embed_array(out, "u", |out| {
            embed(out, "0", |out| embed(out, "$replaceWith", |out| embed_array(out, "$mergeObjects", layers)))
        })
    }
}
