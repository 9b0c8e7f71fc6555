//! What decides which documents an index accepts and how it stores them, on its way to a new index.

use std::collections::BTreeMap;

use cdm_base::Result;
use cdm_stream::Table;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::cluster::{Cluster, escaped};
use crate::{ID, SYSTEM, mapping};

/// Others, such as replicas and life cycles, are for the cluster to decide. A pipeline would run a second time.
const SETTINGS: [&str; 12] = [
    "analysis",
    "similarity",
    "mapping",
    "sort",
    "knn",
    "number_of_shards",
    "number_of_routing_shards",
    "routing_partition_size",
    "max_ngram_diff",
    "max_shingle_diff",
    "max_result_window",
    "max_script_fields",
];
const DEFAULT_FIELD_LIMIT: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
struct Definition {
    settings: Map<String, Value>,
    /// The mapping, with only those of its properties that are no columns. The columns carry their own.
    mapping: Map<String, Value>,
    /// The format of each field whose times were respelled for the stream.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    formats: BTreeMap<String, String>,
}

fn top_field(path: &str) -> &str {
    path.split_once('.').map_or(path, |(field, _)| field)
}

/// One text, or a list of them.
fn texts(value: &Value) -> Vec<&str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
        .collect()
}

fn prunes_source(mapping: &Map<String, Value>) -> bool {
    mapping.get("_source").is_some_and(|source| {
        source["enabled"] == false
            || !texts(&source["includes"]).is_empty()
            || !texts(&source["excludes"]).is_empty()
    })
}

/// Whether `_source` may lack something of these top-level fields, or of any if none is named.
pub fn hides_fields(mapping: &Value, fields: &[String]) -> bool {
    let (includes, excludes) =
        (texts(&mapping["_source"]["includes"]), texts(&mapping["_source"]["excludes"]));
    let is_whole = |field: &String| {
        let covers = |pattern: &&str| match pattern.strip_suffix('*') {
            Some(start) => !start.contains('*') && format!("{field}.").starts_with(start),
            None => pattern == field,
        };
        let touches = |pattern: &&str| match pattern.split_once('*') {
            Some((start, _)) if !start.contains('.') => field.starts_with(start),
            _ => top_field(pattern) == top_field(field),
        };
        field == ID || ((includes.is_empty() || includes.iter().any(covers)) && !excludes.iter().any(touches))
    };
    mapping.as_object().is_some_and(prunes_source) && (fields.is_empty() || !fields.iter().all(is_whole))
}

pub fn attach(
    index: &Value,
    mapping: &Value,
    formats: BTreeMap<String, String>,
    table: &mut Table,
) -> Result<()> {
    let mut settings = index["settings"]["index"].as_object().cloned().unwrap_or_default();
    // The other codecs are those of one maker's servers.
    settings.retain(|name, value| {
        SETTINGS.contains(&top_field(name)) || name == "codec" && *value == "best_compression"
    });
    let mut mapping = mapping.as_object().cloned().unwrap_or_default();
    mapping.remove("_data_stream_timestamp");
    if let Some(Value::Object(meta)) = mapping.get_mut("_meta") {
        meta.remove("cdm");
    }
    let mut fields: Vec<&str> = settings.get("sort").map(|sort| texts(&sort["field"])).unwrap_or_default();
    if let Some(Value::Object(properties)) = mapping.get_mut("properties") {
        properties.retain(|name, _| table.names().all(|column| column != name));
    }
    let others = mapping.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::values);
    fields.extend(others.filter_map(|property| property["path"].as_str()));
    fields.extend(formats.keys().map(String::as_str));
    if prunes_source(&mapping) {
        fields.extend(table.names());
    }
    let mut fields = Vec::from_iter(fields.into_iter().map(|path| top_field(path).to_string()));
    fields.retain(|field| table.names().any(|name| name == field));
    table.set_settings(SYSTEM, &Definition { settings, mapping, formats }, fields)
}

/// The format that all the times of a field had at the source, by the field's name there.
pub fn formats(table: &Table) -> Result<BTreeMap<String, String>> {
    Ok(table.settings_of::<Definition>(SYSTEM)?.unwrap_or_default().formats)
}

impl Definition {
    /// Follows the fields that were renamed, and leaves out what depends on one that is gone or changed.
    fn follow(&mut self, table: &Table) {
        let follow = |path: &str| {
            Some(format!("{}{}", table.follow(top_field(path))?, &path[top_field(path).len()..]))
        };
        if let Some(mut sort) = self.settings.remove("sort")
            && let Some(fields) = texts(&sort["field"]).into_iter().map(follow).collect::<Option<Vec<_>>>()
            && !fields.is_empty()
        {
            sort["field"] = fields.into();
            self.settings.insert("sort".into(), sort);
        }
        if let Some(Value::Object(properties)) = self.mapping.get_mut("properties") {
            properties.retain(|_, property| match property["path"].as_str().map(follow) {
                Some(Some(path)) => {
                    property["path"] = path.into();
                    true
                }
                Some(None) => false,
                None => true,
            });
        }
        // A pattern could now match a field that it was not meant for, whose values would be lost.
        let is_as_read = table.columns.iter().all(|column| column.source_name.as_ref() == Some(&column.name));
        if prunes_source(&self.mapping) && !is_as_read {
            self.mapping.remove("_source");
        }
        // A document's routing is among the fields that are not columns.
        if !table.open {
            self.mapping.remove("_routing");
            self.settings.remove("routing_partition_size");
        }
    }
}

/// What the cluster's templates would give an index of this name, if this account may ask.
pub fn template(cluster: &Cluster, name: &str, is_alias: bool) -> Result<Value> {
    // The server cannot simulate a name that is an alias, and most patterns also match a longer one.
    for name in [name.to_string(), format!("{name}.cdm-0")].into_iter().skip(is_alias.into()) {
        let path = format!("/_index_template/_simulate_index/{}", escaped(&name));
        if let Ok(found) = cluster.retrying("POST", &path, None)?.json() {
            return Ok(found["template"].clone());
        }
    }
    Ok(Value::Null)
}

/// The body that creates an index. A template outranks the source, and both outrank cdm's own choices.
pub fn for_table(cluster: &Cluster, table: &Table, key: &[usize], template: &Value) -> Result<Value> {
    let mut definition: Definition = table.settings_of(SYSTEM)?.unwrap_or_default();
    definition.follow(table);
    let mut mapping = Value::Object(definition.mapping);
    let mut settings = Value::Object(definition.settings);
    let own = mapping::from_table(table, key);
    if !mapping["properties"].is_object() {
        mapping["properties"] = json!({});
    }
    for (name, property) in own["properties"].as_object().into_iter().flatten() {
        mapping["properties"][name] = property.clone();
    }
    let fields = mapping["properties"].to_string().matches("{\"").count();
    if fields > DEFAULT_FIELD_LIMIT && settings["mapping"]["total_fields"].is_null() {
        overlay(
            &mut settings,
            &json!({ "mapping": { "total_fields": { "limit": fields + DEFAULT_FIELD_LIMIT } } }),
        );
    }
    overlay(&mut settings, &template["settings"]["index"]);
    for (name, part) in cluster.untyped(&template["mappings"]).as_object().into_iter().flatten() {
        match part.as_object().filter(|_| name == "properties") {
            Some(properties) => {
                for (field, property) in properties {
                    mapping["properties"][field] = property.clone();
                }
            }
            None => mapping[name] = part.clone(),
        }
    }
    overlay(&mut mapping, &json!({ "_meta": own["_meta"] }));
    Ok(json!({ "mappings": cluster.typed(mapping), "settings": { "index": settings } }))
}

fn overlay(base: &mut Value, top: &Value) {
    match (base, top) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(top)) => {
            for (name, value) in top {
                overlay(base.entry(name).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top.clone(),
    }
}
