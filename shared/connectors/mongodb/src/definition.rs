//! What a collection is made with, and how that travels from a source to a new collection.

use cdm_base::{Error, Result};
use cdm_stream::{Raw, Table};
use mongodb::bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use serde::{Deserialize, Serialize};

use crate::encode::{Dialect, push_json};
use crate::server::{Server, is_denial};
use crate::{ID, SYSTEM, decode};

const NAMESPACE_EXISTS: &str = "already exists";
/// The options that decide what a collection accepts and keeps. Others may be particular to the server.
const CARRIED: [&str; 10] = [
    "validator",
    "validationLevel",
    "validationAction",
    "collation",
    "capped",
    "size",
    "max",
    "timeseries",
    "clusteredIndex",
    "expireAfterSeconds",
];

#[derive(Debug, Default)]
pub struct Definition {
    pub options: Document,
    pub indexes: Vec<Document>,
}

/// A definition in the stream, as Extended JSON.
#[derive(Serialize, Deserialize)]
struct Carried {
    options: serde_json::Value,
    indexes: Vec<serde_json::Value>,
    /// The reader's account was denied them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unseen: bool,
}

fn to_json(document: &Document) -> Result<serde_json::Value> {
    let mut text = String::new();
    let raw = RawDocumentBuf::try_from(document)?;
    decode::push_extended(&mut text, (&*raw).into(), 0).map_err(Error::failed)?;
    Ok(serde_json::from_str(&text)?)
}

fn from_json(value: &serde_json::Value) -> Result<Document> {
    let mut bytes = Vec::new();
    if !value.is_object() {
        return Err(Error::failed("the stream's settings for MongoDB are malformed"));
    }
    push_json(&mut bytes, Raw::trusted(&value.to_string()), Dialect::Extended).map_err(Error::failed)?;
    Ok(RawDocument::from_bytes(&bytes)?.try_into()?)
}

fn top_field(path: &str) -> &str {
    let path = path.trim_start_matches('$');
    path.split_once('.').map_or(path, |(field, _)| field)
}

/// Every key and text in a condition that could name a field.
fn mentions(value: &Bson, found: &mut Vec<String>) {
    match value {
        Bson::String(text) => found.push(top_field(text).into()),
        Bson::Array(items) => items.iter().for_each(|item| mentions(item, found)),
        Bson::Document(members) => {
            for (name, member) in members {
                found.push(top_field(name).into());
                mentions(member, found);
            }
        }
        _ => {}
    }
}

/// Whether a condition still speaks of the same fields.
fn holds(condition: &Bson, table: &Table) -> bool {
    let mut fields = Vec::new();
    mentions(condition, &mut fields);
    fields.iter().all(|field| table.follow(field) == Some(field))
}

fn follow_path(path: &str, table: &Table) -> Option<String> {
    let (field, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
    Some(format!("{}{rest}", table.follow(field)?))
}

fn follow_index(mut index: Document, table: &Table) -> Option<Document> {
    if index.get("partialFilterExpression").is_some_and(|filter| !holds(filter, table)) {
        return None;
    }
    let parts = index.get_document("key").ok()?.iter();
    let key = parts
        .map(|(path, order)| Some((follow_path(path, table)?, order.clone())))
        .collect::<Option<Document>>()?;
    if key.keys().eq([ID]) {
        return None;
    }
    if index.get_document("key").ok() != Some(&key) {
        let parts = Vec::from_iter(key.iter().map(|(path, order)| format!("{path}_{order}")));
        index.insert("name", parts.join("_"));
    }
    index.insert("key", key);
    Some(index)
}

fn follow_series(mut series: Document, table: &Table) -> Option<Document> {
    let time = table.follow(series.get_str("timeField").ok()?)?.to_string();
    series.insert("timeField", time);
    if let Some(Bson::String(field)) = series.remove("metaField")
        && let Some(name) = table.follow(&field)
    {
        series.insert("metaField", name);
    }
    Some(series)
}

impl Definition {
    /// `entry` is a collection's in `listCollections`.
    pub fn without_indexes(entry: &Document) -> Self {
        Self { options: entry.get_document("options").cloned().unwrap_or_default(), indexes: Vec::new() }
    }

    pub fn read(server: &Server, name: &str, entry: &Document) -> Result<Self> {
        let Self { options, indexes } = Self::without_indexes(entry);
        if options.contains_key("viewOn") {
            return Ok(Self { options, indexes });
        }
        let mut indexes = server.all(&doc! { "listIndexes": name })?;
        indexes
            .retain(|index| index.get_str("name").ok() != Some("_id_") && !index.contains_key("clustered"));
        for index in &mut indexes {
            index.remove("ns");
            // It would otherwise get the collection's.
            if options.contains_key("collation") && !index.contains_key("collation") {
                index.insert("collation", doc! { "locale": "simple" });
            }
        }
        Ok(Self { options, indexes })
    }

    /// Puts a source's definition in its table. `is_projected` says that fields may have been left out.
    pub fn attach(
        server: &Server,
        name: &str,
        table: &mut Table,
        is_projected: bool,
        visible_only: bool,
    ) -> Result<()> {
        let read = || server.collection(name)?.map(|entry| Self::read(server, name, &entry)).transpose();
        let Self { mut options, mut indexes } = match read() {
            Err(error) if is_denial(&error) && visible_only => return Ok(()),
            Err(error) if is_denial(&error) => {
                let carried = Carried { options: serde_json::json!({}), indexes: Vec::new(), unseen: true };
                return table.set_settings(SYSTEM, &carried, Vec::new());
            }
            found => found?.unwrap_or_default(),
        };
        options = options.into_iter().filter(|(option, _)| CARRIED.contains(&option.as_str())).collect();
        indexes.retain(|index| index.contains_key("unique") || index.contains_key("expireAfterSeconds"));
        if options.is_empty() && indexes.is_empty() {
            return Ok(());
        }
        let mut fields = Vec::new();
        let parts = indexes.iter().flat_map(|index| [index.get("key"), index.get("partialFilterExpression")]);
        for part in parts.chain([options.get("validator"), options.get("timeseries")]).flatten() {
            mentions(part, &mut fields);
        }
        fields.retain(|field| is_projected || table.names().any(|name| name == field));
        let carried = Carried {
            options: to_json(&options)?,
            indexes: indexes.iter().map(to_json).collect::<Result<_>>()?,
            unseen: false,
        };
        table.set_settings(SYSTEM, &carried, fields)
    }

    /// For a new collection: what still holds of the source's, and a unique index that makes `key` a key.
    /// Also names what no longer holds.
    pub fn for_table(table: &Table, key: &[String]) -> Result<(Self, Vec<String>)> {
        let (mut definition, mut left_out) = (Self::default(), Vec::new());
        if let Some(Carried { options, indexes, unseen }) = table.settings_of(SYSTEM)? {
            if unseen {
                return Err(Error::failed(
                    "the source's account may not see the options and indexes that a new collection needs; grant it \
                     the role read, create the collection first, or give cdm-read --visible-only",
                ));
            }
            let mut options = from_json(&options)?;
            options = options.into_iter().filter(|(option, _)| CARRIED.contains(&option.as_str())).collect();
            if options.get("validator").is_some_and(|validator| !holds(validator, table)) {
                options.remove("validator");
                left_out.push("validator".into());
            }
            if let Some(Bson::Document(series)) = options.remove("timeseries") {
                options.remove("clusteredIndex");
                match follow_series(series, table) {
                    Some(series) => _ = options.insert("timeseries", series),
                    None => {
                        options.remove("expireAfterSeconds");
                        left_out.push("time series".into());
                    }
                }
            }
            definition.options = options;
            for index in &indexes {
                match follow_index(from_json(index)?, table) {
                    Some(index) => definition.indexes.push(index),
                    None => left_out.push(format!("index {}", index["name"])),
                }
            }
        }
        let has_key = |index: &Document| index.get_document("key").is_ok_and(|parts| parts.keys().eq(key));
        if !key.is_empty()
            && key != [ID]
            && !definition.is_time_series()
            && !definition.indexes.iter().any(has_key)
        {
            let fields: Document = key.iter().map(|name| (name.clone(), 1.into())).collect();
            let name_is_taken =
                definition.indexes.iter().any(|index| index.get_str("name").ok() == Some("key"));
            let name = if name_is_taken { format!("key_{}", key.join("_")) } else { "key".into() };
            definition.indexes.push(doc! { "key": fields, "name": name, "unique": true });
        }
        Ok((definition, left_out))
    }

    pub fn is_time_series(&self) -> bool {
        self.options.contains_key("timeseries")
    }

    pub fn has_index_on(&self, field: &str) -> bool {
        let first_field = |index: &Document| index.get_document("key").ok()?.keys().next().cloned();
        field == ID || self.indexes.iter().any(|index| first_field(index).as_deref() == Some(field))
    }

    pub fn create(&self, server: &Server, name: &str) -> Result<()> {
        let mut command = doc! { "create": name };
        command.extend(self.options.clone());
        match server.run(command) {
            // Another shard was quicker.
            Err(error) if error.message().contains(NAMESPACE_EXISTS) => {}
            outcome => _ = outcome?,
        }
        if !self.indexes.is_empty() {
            server.run(doc! { "createIndexes": name, "indexes": &self.indexes })?;
        }
        Ok(())
    }
}
