//! Gives a value the spelling that its field's mapping wants, where the server would refuse or misread the stream's.

use std::collections::{HashMap, HashSet};

use cdm_stream::{Raw, RawKind, Type, Value, json};

use crate::date_field::{DateField, Provenance};

enum Field {
    Date(DateField),
    Bool,
    Number,
    Text,
    Object,
}

#[derive(Default)]
pub struct Respeller {
    /// By their paths, with dots.
    fields: HashMap<String, Field>,
    /// The objects that have a date or a boolean somewhere inside. Others are not looked into.
    parents: HashSet<String>,
}

impl Respeller {
    pub fn new(mapping: &serde_json::Value) -> Self {
        let mut respeller = Self::default();
        respeller.add("", mapping);
        respeller
    }

    fn add(&mut self, prefix: &str, object: &serde_json::Value) {
        for (name, property) in object["properties"].as_object().into_iter().flatten() {
            let path = format!("{prefix}{name}");
            let field = match (DateField::of(property), property["type"].as_str().unwrap_or("object")) {
                (Some(dates), _) => Field::Date(dates),
                (_, "boolean") => Field::Bool,
                (_, "byte" | "short" | "integer" | "long") => Field::Number,
                (_, "text" | "keyword" | "wildcard" | "match_only_text") => Field::Text,
                (_, "object" | "nested") if property["enabled"] != false => {
                    self.add(&format!("{path}."), property);
                    Field::Object
                }
                _ => continue,
            };
            if matches!(field, Field::Date(_) | Field::Bool) {
                self.parents.extend(path.match_indices('.').map(|(at, _)| path[..at].to_string()));
            }
            self.fields.insert(path, field);
        }
    }

    pub fn is_text(&self, path: &str) -> bool {
        matches!(self.fields.get(path), Some(Field::Text))
    }

    /// The JSON to send in place of `value`, if any.
    pub fn respell(
        &self,
        path: &str,
        value: Raw<'_>,
        from: Provenance<'_>,
    ) -> Result<Option<String>, String> {
        let Some(field) = self.fields.get(path) else { return Ok(None) };
        match (field, value.kind()) {
            (Field::Date(dates), RawKind::String) => dates.write(value, from),
            (Field::Bool, RawKind::Number | RawKind::String)
                if !matches!(&*value.text(), "true" | "false") =>
            {
                Ok(Value::fit(value, &Type::Bool).ok().map(|truth| truth.to_json()))
            }
            (Field::Number, RawKind::Bool) => Ok(Some(u8::from(value.json() == "true").to_string())),
            (Field::Text, RawKind::Object) => Ok(Some(json::quote(value.json()))),
            (Field::Object, RawKind::String) => {
                let text = value.text();
                let is_document = |parsed: Raw<'_>| matches!(parsed.kind(), RawKind::Object | RawKind::Array);
                if !Raw::parse(text.trim()).is_ok_and(is_document) {
                    return Ok(None);
                }
                let document = json::compact(text.trim());
                Ok(Some(
                    self.respell(path, Raw::trusted(&document), from)?.unwrap_or_else(|| document.into()),
                ))
            }
            (Field::Object, _) if !self.parents.contains(path) => Ok(None),
            (_, RawKind::Array) => self.respell_items(path, value, from),
            (Field::Object, RawKind::Object) => self.respell_members(path, value, from),
            _ => Ok(None),
        }
    }

    fn respell_items(
        &self,
        path: &str,
        list: Raw<'_>,
        from: Provenance<'_>,
    ) -> Result<Option<String>, String> {
        let (mut items, mut is_changed) = (Vec::new(), false);
        for item in list.items().unwrap_or_default() {
            let respelled = self.respell(path, item, from)?;
            is_changed |= respelled.is_some();
            items.push(respelled.unwrap_or_else(|| item.json().into()));
        }
        Ok(is_changed.then(|| format!("[{}]", items.join(","))))
    }

    fn respell_members(
        &self,
        path: &str,
        object: Raw<'_>,
        from: Provenance<'_>,
    ) -> Result<Option<String>, String> {
        let (mut members, mut is_changed) = (Vec::new(), false);
        for (name, value) in object.members().unwrap_or_default() {
            let respelled = self.respell(&format!("{path}.{name}"), value, from)?;
            is_changed |= respelled.is_some();
            members.push(format!("{}:{}", json::quote(&name), respelled.as_deref().unwrap_or(value.json())));
        }
        Ok(is_changed.then(|| format!("{{{}}}", members.join(","))))
    }
}
