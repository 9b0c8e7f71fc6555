//! A table's entry in the state file.

use cdm_base::{Context, Error, Result, fail};
use cdm_stream::{Raw, Type, codec};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::position::{Order, Position};
use super::sketch::Sketch;

/// Version 1 has no number, and only `cursor`, `selection`, `value` and `delivered`.
pub const VERSION: u32 = 2;
const DAMAGED: &str = "the state is not that of a cursor";

/// A value of the cursor's column, as JSON.
pub type Json = Box<RawValue>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Saved {
    pub version: Option<u32>,
    pub cursor: String,
    /// XXH3 of `--where` and `--query` as typed. Not their text, which may hold anything.
    #[serde(default = "whole_table")]
    pub selection: String,
    /// XXH3 of the columns' names and types.
    pub columns: Option<String>,
    pub order: Option<Order>,
    /// The greatest value so far that was not in the future.
    pub value: Option<Json>,
    /// The least value that the next run reads.
    pub floor: Option<Json>,
    /// The first run's `--cursor-start`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Json>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<SavedMark>,
    /// Base64 of 64-bit little-endian XXH3 hashes, one for each row's JSON.
    pub delivered: String,
    /// The same for just the key and the cursor's value of each that has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub identities: String,
    /// See [`cdm_rows::RowSource::key_spelling`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_spelling: Option<String>,
    /// Hashes like those of `delivered`, for a few of all the rows so far.
    #[serde(default)]
    pub sample: String,
    /// The last value, and the sketch, of the rows from the floor on that `delivered` has no room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<(Json, String)>,
    /// The sketch of the rows that have no place in the order, if it has no room for those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unplaced: Option<String>,
    /// The rows below the floor, if the store counts them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<Passed>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Passed {
    /// XXH3 of what was counted, with its macros expanded.
    pub selection: String,
    pub rows: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SavedMark {
    pub value: Json,
    pub at: i64,
    pub open: Vec<String>,
}

impl Saved {
    /// Refuses the entry of another cursor or selection. No message shows a value.
    pub fn read(entry: &RawValue, cursor: &str, selection: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: Option<u32>,
        }
        let entry = cdm_crypto::state::open(entry)?;
        let damaged = |_| Error::failed(DAMAGED);
        let header: Header = serde_json::from_str(&entry).map_err(damaged)?;
        if let Some(version) = header.version.filter(|&version| version > VERSION) {
            fail!("the state's cursor is of version {version}; this cdm reads up to {VERSION}");
        }
        let saved: Self = serde_json::from_str(&entry).map_err(damaged)?;
        if cursor.is_empty() && !saved.cursor.is_empty() {
            fail!(
                "the state is for --cursor {:?}, and this run has none for the table; give it, or remove the state file",
                saved.cursor
            );
        }
        // A table that had no cursor was remembered whole, which holds under any.
        if saved.cursor != cursor && !saved.cursor.is_empty() {
            fail!(
                "the state is for --cursor {:?}, not {cursor:?}; remove the state file to start afresh",
                saved.cursor
            );
        }
        if saved.selection != selection {
            fail!(
                "the state is for another --where or --query, so rows of this one would be missed; \
                 give another --state, with --cursor-start if earlier rows are not wanted"
            );
        }
        Ok(saved)
    }
}

fn whole_table() -> String {
    super::digest(&super::typed(&Default::default(), None))
}

pub fn position(json: Option<&Json>, kind: &Type) -> Option<Position> {
    Position::of(Raw::trusted(json?.get()), kind)
}

pub fn json(position: Option<&Position>, kind: &Type) -> Option<Json> {
    RawValue::from_string(position?.to_json(kind)?).ok()
}

pub fn encode(fingerprints: impl Iterator<Item = u64>) -> String {
    codec::encode(&fingerprints.flat_map(u64::to_le_bytes).collect::<Vec<_>>())
}

pub fn decode(text: &str) -> Result<Vec<u64>> {
    let bytes = codec::decode(text).ok_or_else(|| Error::failed(DAMAGED))?;
    Ok(bytes.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect())
}

pub fn sketch(text: &str) -> Result<Sketch> {
    Sketch::decode(text).ok_or_else(|| Error::failed("a sketch is damaged")).context(DAMAGED)
}
