//! Keeps a write from turning a collection's documents, arrays and ObjectIds into the text that a CSV file has for them.

use std::collections::HashMap;

use cdm_base::retry::retry;
use cdm_base::{Mode, Result};
use mongodb::bson::{Bson, Document, RawDocument, doc, oid::ObjectId};

use crate::server::{Server, is_denial};
use crate::statement::is_special;
use crate::stored_keys::{Match, ROWS_IN_A_QUERY, is_same, loose_form, text, unseen};
use crate::writer::BulkWrites;

/// Where a statement has the record's fields: in a merge, an update, a skip or a replacement.
const PLACES: [&[&str]; 4] = [
    &["u", "0", "$replaceWith", "$mergeObjects", "2", "$literal"],
    &["u", "$set"],
    &["u", "$setOnInsert"],
    &["u"],
];
/// A document to insert is its fields.
const WHOLE: [&[&str]; 1] = [&[]];
pub const SAMPLE: i32 = 1000;

/// The fields that are text only by a guess.
#[derive(Clone, Default)]
pub struct GuessedText {
    names: Vec<String>,
    /// Those in which the collection has no text, but documents or arrays, or else ObjectIds.
    nested: Vec<String>,
    object_ids: Vec<String>,
    is_denied: bool,
    /// Fields of several types, in which an upsert keeps the stored value that its own spells.
    pub mixed: Vec<String>,
}

impl GuessedText {
    /// Unless it `is_optional`, an account that may not read fails at the first text that may stand for more.
    pub fn new(
        server: &Server,
        collection: &str,
        names: Vec<String>,
        mode: Mode,
        is_optional: bool,
    ) -> Result<Self> {
        let plain = names.iter().filter(|name| !is_special(name));
        let projection = Document::from_iter(plain.map(|name| (name.clone(), 1.into())));
        if projection.is_empty() {
            return Ok(Self { names, ..Self::default() });
        }
        let find = doc! { "find": collection, "projection": projection, "limit": SAMPLE };
        let sample = match retry(|| server.all(&find)) {
            Err(error) if is_denial(&error) && is_optional => return Ok(Self::default()),
            Err(error) if is_denial(&error) => return Ok(Self { names, is_denied: true, ..Self::default() }),
            sample => sample?,
        };
        let mut guessed = Self::default();
        for name in names {
            let has =
                |is_it: fn(&Bson) -> bool| sample.iter().filter_map(|found| found.get(&name)).any(is_it);
            let has_text = has(|value| matches!(value, Bson::String(_)));
            if !has_text && has(|value| matches!(value, Bson::Document(_) | Bson::Array(_))) {
                guessed.nested.push(name.clone());
            } else if !has_text && has(|value| matches!(value, Bson::ObjectId(_))) {
                guessed.object_ids.push(name.clone());
            } else if mode != Mode::Upsert {
                continue;
            }
            guessed.names.push(name);
        }
        Ok(guessed)
    }
}

fn may_stand_for_more(text: &str) -> bool {
    matches!(text.as_bytes(), [b'{', .., b'}'] | [b'[', .., b']'])
        || text.len() == 24 && ObjectId::parse_str(text).is_ok()
}

fn raw_fields<'a>(row: &'a [u8], place: &[&str]) -> Option<&'a RawDocument> {
    place.iter().try_fold(RawDocument::from_bytes(row).ok()?, |outer, name| {
        let inner = outer.get(name).ok()??;
        inner.as_document().or_else(|| RawDocument::from_bytes(inner.as_array()?.as_bytes()).ok())
    })
}

fn fields<'a>(statement: &'a mut Document, place: &[&str]) -> Option<&'a mut Document> {
    let Some((first, rest)) = place.split_first() else { return Some(statement) };
    let inner = rest.iter().try_fold(statement.get_mut(first)?, |outer, name| match outer {
        Bson::Array(items) => items.get_mut(name.parse::<usize>().ok()?),
        outer => outer.as_document_mut()?.get_mut(name),
    });
    inner?.as_document_mut()
}

/// Where a row's fields are, if any of them may have lost its type.
fn doubtful_place<'p>(row: &[u8], places: &[&'p [&'p str]], guessed: &GuessedText) -> Option<&'p [&'p str]> {
    let (place, fields) = places.iter().find_map(|&place| Some((place, raw_fields(row, place)?)))?;
    let mut members = fields.iter().flatten();
    let is_doubtful = members.any(|(name, value)| {
        let is_in = |names: &[String]| names.iter().any(|own| own == name.as_str());
        value.as_str().is_some_and(may_stand_for_more) && is_in(&guessed.names) || is_in(&guessed.mixed)
    });
    is_doubtful.then_some(place)
}

/// Gives `fields` the stored values that their text spells. The error is a field whose text spells another.
/// A value that is new goes by what the other documents have.
fn restore(fields: &mut Document, stored: Option<&Document>, guessed: &GuessedText) -> Result<(), String> {
    for name in &guessed.mixed {
        if let (Some(new), Some(old)) = (fields.get_mut(name), stored.and_then(|stored| stored.get(name)))
            && *new != Bson::Null
            && *old != Bson::Null
            && text(new) == text(old)
        {
            *new = old.clone();
        }
    }
    for name in &guessed.names {
        let Some(spelled) = fields.get_str(name).ok().filter(|text| may_stand_for_more(text)) else {
            continue;
        };
        let old = stored.and_then(|stored| stored.get(name)).filter(|old| **old != Bson::Null);
        let value = match (old, ObjectId::parse_str(spelled)) {
            (Some(Bson::ObjectId(_)), Ok(id)) => Bson::ObjectId(id),
            (Some(old @ (Bson::Document(_) | Bson::Array(_))), _) if text(old) == spelled => old.clone(),
            // To parse it would turn the dates and ObjectIds inside into text.
            (Some(Bson::Document(_) | Bson::Array(_)), _) => return Err(name.clone()),
            (None, Ok(id)) if guessed.object_ids.contains(name) => Bson::ObjectId(id),
            (None, Err(_)) if guessed.nested.contains(name) => return Err(name.clone()),
            _ => continue,
        };
        fields.insert(name, value);
    }
    Ok(())
}

/// The documents that any of `queries` finds, by the loose forms of their keys.
fn find(writes: &BulkWrites, queries: &[&Bson]) -> Result<HashMap<Vec<String>, Vec<Document>>> {
    let (filter, mut stored) = (doc! { "$or": queries.to_vec() }, HashMap::<_, Vec<_>>::new());
    writes.server.each(&doc! { "find": &writes.collection, "filter": filter }, |found| {
        let found = Document::try_from(found)?;
        let key = Vec::from_iter(writes.key.iter().filter_map(|name| found.get(name)).map(loose_form));
        stored.entry(key).or_default().push(found);
        Ok(())
    })?;
    Ok(stored)
}

/// Rows are statements that update, or else documents to insert.
pub fn keep(writes: &BulkWrites, rows: &[&[u8]], matches: &mut [Match]) -> Result<()> {
    let guessed = &writes.guessed_text;
    if guessed.names.is_empty() && guessed.mixed.is_empty() {
        return Ok(());
    }
    let are_statements = matches!(writes.mode, Mode::Upsert | Mode::Skip);
    let places = if are_statements { &PLACES[..] } else { &WHOLE[..] };
    let mut doubtful = Vec::new();
    for (at, found) in matches.iter().enumerate() {
        let row = match found {
            Match::AsItIs => rows[at],
            Match::Retyped(row) => &row[..],
            Match::Ambiguous | Match::Flattens(_) => continue,
        };
        if let Some(place) = doubtful_place(row, places, guessed) {
            doubtful.push((at, place, Document::try_from(RawDocument::from_bytes(row)?)?));
        }
    }
    if guessed.is_denied && !doubtful.is_empty() {
        return Err(unseen(&writes.collection));
    }
    for group in doubtful.chunks_mut(ROWS_IN_A_QUERY) {
        let queries = Vec::from_iter(group.iter().filter_map(|(.., statement)| statement.get("q")));
        let stored = if are_statements { retry(|| find(writes, &queries))? } else { HashMap::new() };
        for (at, place, statement) in group {
            let part = |name: &String| statement.get_document("q").ok()?.get_document(name).ok()?.get("$eq");
            let key = Vec::from_iter(writes.key.iter().filter_map(part));
            let has_key = |old: &&Document| {
                writes
                    .key
                    .iter()
                    .zip(&key)
                    .all(|(name, own)| old.get(name).is_some_and(|old| is_same(old, own)))
            };
            let alike = stored.get(&Vec::from_iter(key.iter().copied().map(loose_form)));
            let old = alike.into_iter().flatten().find(has_key);
            if old.is_some() && writes.mode == Mode::Skip {
                continue;
            }
            let Some(fields) = fields(statement, place) else { continue };
            matches[*at] = match restore(fields, old, guessed) {
                Ok(()) => Match::Retyped(statement.to_vec()?),
                Err(name) => Match::Flattens(name),
            };
        }
    }
    Ok(())
}
