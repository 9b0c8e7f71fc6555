//! Finds a record's key where the collection holds it under another type.
//!
//! Other stores turn an ObjectId into text, and the type of `123` in a CSV file is a guess.
//! MongoDB would take each for a new key, and store the document twice.

use std::collections::HashMap;

use cdm_base::retry::retry;
use cdm_base::{Error, Result};
use cdm_stream::{Raw, Table, Type, Value, bson, codec, number};
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, DateTime, Document, RawBson, RawDocument, doc, oid::ObjectId};

use crate::decode::push_extended;
use crate::encode::{Dialect, document, element, push_json};
use crate::extended::parse_date;
use crate::server::{Server, is_denial};
use crate::{ID, SYSTEM};

/// The types that MongoDB compares with each other, by their names in `$type`.
const CLASSES: [&str; 7] = ["string", "number", "objectId", "date", "binData", "bool", "object"];
/// Those that JSON spells as text.
const BEYOND_JSON: [&str; 3] = ["objectId", "date", "binData"];
pub const ROWS_IN_A_QUERY: usize = 500;

pub enum Match {
    AsItIs,
    /// The row, with the key or other values as they are stored.
    Retyped(Vec<u8>),
    Ambiguous,
    /// It would put text in place of the document or array in this field.
    Flattens(String),
}

#[derive(Clone)]
pub struct StoredKeys(Vec<Part>);

#[derive(Clone)]
struct Part {
    name: String,
    /// The classes that it may be stored as.
    classes: Vec<&'static str>,
    is_json: bool,
    /// The source says what type its values have, so a stored key of that very type is the one.
    is_certain: bool,
}

/// The failure of an account that may not look at what it writes among.
pub fn unseen(collection: &str) -> Error {
    Error::failed(format!(
        "this account may not read {collection}, which may hold a key or a value under another type than the \
         record's; grant it the action find, or give --mongo-unchecked if the types are the same"
    ))
}

fn class(value: &Bson) -> &'static str {
    match value {
        Bson::String(_) => "string",
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) | Bson::Decimal128(_) => "number",
        Bson::ObjectId(_) => "objectId",
        Bson::DateTime(_) => "date",
        Bson::Binary(_) => "binData",
        Bson::Boolean(_) => "bool",
        Bson::Document(_) => "object",
        _ => "",
    }
}

/// What a text file gets for it.
pub fn text(value: &Bson) -> String {
    if let Bson::String(text) = value {
        return text.clone();
    }
    let (mut extended, mut plain) = (String::new(), String::new());
    match (value, RawBson::try_from(value.clone())) {
        (Bson::Binary(binary), _) if let Ok(id) = binary.to_uuid() => id.to_string(),
        (_, Ok(raw)) if push_extended(&mut extended, raw.as_raw_bson_ref(), 0).is_ok() => {
            bson::push_unwrapped(&mut plain, Raw::trusted(&extended));
            Raw::trusted(&plain).text().into()
        }
        _ => value.to_string(),
    }
}

/// The same for all values that may stand for each other, and for some that do not.
pub fn loose_form(value: &Bson) -> String {
    let text = text(value);
    if let Ok(Value::Uuid(id)) = Value::parse(text.as_str().into(), &Type::Uuid) {
        return format!("{id:032x}");
    }
    match number::is_json(&text).then(|| number::plain(&text)).flatten() {
        Some(plain) => number::shortest(&plain).into(),
        None => parse_date(&text).map_or_else(|| text.to_lowercase(), |millis| format!("@{millis}")),
    }
}

pub fn is_same(a: &Bson, b: &Bson) -> bool {
    a == b || class(a) == "number" && class(b) == "number" && loose_form(a) == loose_form(b)
}

/// The value that `text` spells as Extended JSON.
fn parse_json(text: &str) -> Option<Bson> {
    let (value, mut bytes) = (Raw::parse(text).ok()?, Vec::new());
    document(&mut bytes, |out| element(out, ID, |out| push_json(out, value, Dialect::Extended))).ok()?;
    Document::try_from(RawDocument::from_bytes(&bytes).ok()?).ok()?.remove(ID)
}

/// The values of one class that become `spelled` in a text file.
fn read_as(wanted: &str, spelled: &str) -> Vec<Bson> {
    let binary = |subtype, bytes| Bson::Binary(Binary { subtype, bytes });
    let found = match wanted {
        "objectId" => ObjectId::parse_str(spelled).ok().map(Bson::ObjectId),
        "date" => parse_date(spelled).map(|millis| Bson::DateTime(DateTime::from_millis(millis))),
        "binData" => {
            if let Ok(Value::Uuid(id)) = Value::parse(spelled.into(), &Type::Uuid) {
                return vec![binary(BinarySubtype::Uuid, id.to_be_bytes().into())];
            }
            let Some(bytes) = codec::decode(spelled) else { return Vec::new() };
            let subtypes = [BinarySubtype::Generic, BinarySubtype::UuidOld, BinarySubtype::Uuid];
            return subtypes.map(|subtype| binary(subtype, bytes.clone())).into();
        }
        // `1.10` and `1.1` are two keys as text, so only one of them can be the number.
        "number" | "bool" => {
            parse_json(spelled).filter(|value| class(value) == wanted && text(value) == spelled)
        }
        _ if spelled.starts_with('{') => parse_json(spelled).filter(|value| class(value) == wanted),
        _ => None,
    };
    Vec::from_iter(found)
}

impl Part {
    /// `own`, and then each value that it may be stored as.
    fn spellings(&self, own: Bson) -> Vec<Bson> {
        let own_class = class(&own);
        // JSON tells `1` from `"1"` by itself.
        let is_told_apart = |class: &str| self.is_json && !BEYOND_JSON.contains(&class);
        let mut others = Vec::new();
        if let Bson::String(spelled) = &own {
            for class in self.classes.iter().filter(|class| !is_told_apart(class)) {
                others.extend(read_as(class, spelled));
            }
            // Among ids that are documents or binary, the others too are exported as JSON, in quotes.
            let is_mixed =
                self.name == ID && ["object", "binData"].iter().any(|class| self.classes.contains(class));
            if is_mixed
                && !self.is_json
                && spelled.starts_with('"')
                && let Some(Bson::String(inner)) = parse_json(spelled)
            {
                others.extend(BEYOND_JSON.iter().flat_map(|class| read_as(class, &inner)));
                others.push(inner.into());
            }
        } else if !own_class.is_empty() && !is_told_apart(own_class) && self.classes.contains(&"string") {
            let spelled = text(&own);
            if let Some(local) = spelled.strip_suffix('Z').filter(|_| own_class == "date") {
                others.extend([local.into(), local.replace('T', " ").into()]);
                others.extend(local.strip_suffix("T00:00:00").map(Bson::from));
            }
            others.push(spelled.into());
        }
        others.insert(0, own);
        others
    }
}

impl StoredKeys {
    /// `None` if there is nothing to match. Keys from MongoDB have their types, and `1` beside `"1"` is meant.
    /// Unless it `is_optional`, an account that may not read fails at the first key that has another spelling.
    pub fn new(
        server: &Server,
        collection: &str,
        table: &Table,
        key: &[usize],
        is_optional: bool,
    ) -> Result<Option<Self>> {
        let Some(&first) = key.first().filter(|_| !table.is_from(SYSTEM)) else { return Ok(None) };
        let mut found = Vec::new();
        for class in CLASSES {
            let filter = doc! { &table.columns[first].name: { "$type": class } };
            let probe = doc! { "find": collection, "filter": filter, "projection": { ID: 1 }, "limit": 1 };
            match retry(|| server.all(&probe)) {
                Err(error) if is_denial(&error) && is_optional => return Ok(None),
                Err(error) if is_denial(&error) => found.push(class),
                documents => found.extend((!documents?.is_empty()).then_some(class)),
            }
        }
        let part = |&at: &usize| {
            let column = &table.columns[at];
            let is_json = column.kind == Type::Json;
            Part {
                name: column.name.clone(),
                // No index would answer for a later part.
                classes: if at == first { found.clone() } else { CLASSES.into() },
                is_json,
                is_certain: is_json || !column.guessed && !matches!(column.kind, Type::String(_)),
            }
        };
        Ok((!found.is_empty()).then(|| Self(key.iter().map(part).collect())))
    }

    /// The spellings of each part of a row's key.
    fn spellings(&self, row: &[u8], is_statement: bool) -> Option<Vec<Vec<Bson>>> {
        let row = RawDocument::from_bytes(row).ok()?;
        let of_part = |part: &Part| {
            let own = match is_statement {
                true => row.get_document("q").ok()?.get_document(&part.name).ok()?.get("$eq"),
                false => row.get(&part.name),
            };
            Some(part.spellings(own.ok()??.try_into().ok()?))
        };
        self.0.iter().map(of_part).collect()
    }

    /// The stored keys that any of these could be, by their loose forms.
    fn find(
        &self,
        server: &Server,
        collection: &str,
        doubtful: &[(usize, Vec<Vec<Bson>>)],
    ) -> Result<HashMap<Vec<String>, Vec<Vec<Bson>>>> {
        let names = || self.0.iter().map(|part| part.name.clone());
        let filter = if let [only] = &self.0[..] {
            doc! { &only.name: { "$in": Vec::from_iter(doubtful.iter().flat_map(|(_, key)| key[0].clone())) } }
        } else {
            let any = |key: &[Vec<Bson>]| {
                Document::from_iter(names().zip(key.iter().map(|values| doc! { "$in": values }.into())))
            };
            doc! { "$or": Vec::from_iter(doubtful.iter().map(|(_, key)| any(key))) }
        };
        let projection = Document::from_iter(names().map(|name| (name, 1.into())));
        let mut stored: HashMap<_, Vec<_>> = HashMap::new();
        server.each(&doc! { "find": collection, "filter": filter, "projection": projection }, |found| {
            let mut found = Document::try_from(found)?;
            let key = Vec::from_iter(names().map(|name| found.remove(name).unwrap_or(Bson::Null)));
            let alike = stored.entry(key.iter().map(loose_form).collect()).or_default();
            if !alike.iter().any(|known: &Vec<Bson>| known.iter().zip(&key).all(|(a, b)| is_same(a, b))) {
                alike.push(key);
            }
            Ok(())
        })?;
        Ok(stored)
    }

    /// Rows are documents to insert, or statements that update or delete.
    pub fn match_rows(
        &self,
        server: &Server,
        collection: &str,
        rows: &[&[u8]],
        are_statements: bool,
    ) -> Result<Vec<Match>> {
        let keys =
            rows.iter().enumerate().filter_map(|(at, row)| Some((at, self.spellings(row, are_statements)?)));
        let doubtful = Vec::from_iter(keys.filter(|(_, key)| key.iter().any(|values| values.len() > 1)));
        let mut matches = Vec::from_iter(rows.iter().map(|_| Match::AsItIs));
        for group in doubtful.chunks(ROWS_IN_A_QUERY) {
            let stored = match self.find(server, collection, group) {
                Err(error) if is_denial(&error) => return Err(unseen(collection)),
                stored => stored?,
            };
            for (at, key) in group {
                let found = candidates(key, &stored);
                let is_own = |found: &[Bson]| found.iter().zip(key).all(|(a, values)| is_same(a, &values[0]));
                let differs_only_where_certain = |found: &[Bson]| {
                    let mut parts = found.iter().zip(key).zip(&self.0);
                    parts.all(|((value, values), part)| part.is_certain || is_same(value, &values[0]))
                };
                let has_own = found.iter().any(|found| is_own(found));
                matches[*at] = match found[..] {
                    [] => continue,
                    _ if has_own && found.iter().all(|found| differs_only_where_certain(found)) => continue,
                    [only] => Match::Retyped(self.retype(rows[*at], only, are_statements)?),
                    _ => Match::Ambiguous,
                };
            }
        }
        Ok(matches)
    }

    fn retype(&self, row: &[u8], key: &[Bson], is_statement: bool) -> Result<Vec<u8>> {
        let mut row = Document::try_from(RawDocument::from_bytes(row)?)?;
        let parts = || self.0.iter().map(|part| part.name.as_str()).zip(key);
        if !is_statement {
            row.extend(parts().map(|(name, value)| (name.into(), value.clone())));
            return Ok(row.to_vec()?);
        }
        let query = parts().map(|(name, value)| (name.into(), doc! { "$eq": value }.into()));
        row.insert("q", Document::from_iter(query));
        if let Some(update) = row.get_mut("u") {
            parts().for_each(|(name, value)| set_in_update(update, name, value));
        }
        Ok(row.to_vec()?)
    }
}

/// The stored keys of which each part is one of the spellings.
fn candidates<'s>(key: &[Vec<Bson>], stored: &'s HashMap<Vec<String>, Vec<Vec<Bson>>>) -> Vec<&'s [Bson]> {
    let mut forms = vec![Vec::new()];
    for values in key {
        let mut own = Vec::from_iter(values.iter().map(loose_form));
        own.sort();
        own.dedup();
        let longer = |start: &Vec<String>| {
            Vec::from_iter(own.iter().map(|form| [&start[..], std::slice::from_ref(form)].concat()))
        };
        forms = forms.iter().flat_map(longer).collect();
    }
    let fits = |found: &&[Bson]| {
        found.iter().zip(key).all(|(value, values)| values.iter().any(|other| is_same(value, other)))
    };
    forms.iter().filter_map(|form| stored.get(form)).flatten().map(Vec::as_slice).filter(fits).collect()
}

/// The record's fields are the update itself, or stand under its operators.
fn set_in_update(update: &mut Bson, name: &str, value: &Bson) {
    match update {
        Bson::Array(stages) => stages.iter_mut().for_each(|stage| set_in_update(stage, name, value)),
        Bson::Document(members) => {
            for (member, inner) in members.iter_mut() {
                if member == name {
                    *inner = value.clone();
                } else if ["$set", "$setOnInsert", "$replaceWith", "$mergeObjects", "$literal"]
                    .contains(&&**member)
                {
                    set_in_update(inner, name, value);
                }
            }
        }
        _ => {}
    }
}
