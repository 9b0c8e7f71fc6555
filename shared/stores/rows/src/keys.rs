//! Keys that differ in the stream, and that a store would take for the same.
//!
//! An append meets the store's own refusal. An upsert or a skip would let one row stand for the other.

use std::hash::{DefaultHasher, Hash, Hasher};

use cdm_stream::{Column, Raw, RawKind, Type};

/// Follows the reason why a sync's row breaks a unique index. The old row may have to stay until later rows have come.
pub const VALUE_HAS_MOVED: &str = "; if the value has moved here from another row, use --mode replace, \
    with the tables that refer to this one in the same stream";
/// Why such a row is rejected.
pub const TAKEN_FOR_ANOTHER: &str = "the table takes this key for another that differs from it, as in case, accents, spaces or type; \
    give the key column a type and collation that tell them apart, or make such keys equal with cdm-convert";

/// Why a row is rejected that differs from another in [`crate::Mapping::rest_of_key`].
pub const KEY_IS_WIDER: &str = "the stream's key tells this row from another, and the table's key would make them one; \
    give the table the stream's key or, if they are one row, name the table's key with --key";

/// A query for the keys of the rows that must give up their value in a unique `index`, since a sync has `staged` it
/// for another row and not for them. All names are quoted.
pub fn holders(table: &str, staged: &str, key: &[String], index: &[String]) -> String {
    let same = |columns: &[String]| {
        columns.iter().map(|column| format!("t.{column} = s.{column}")).collect::<Vec<_>>().join(" AND ")
    };
    format!(
        "SELECT t.{0} FROM {staged} s JOIN {table} t ON {1} GROUP BY t.{0} HAVING MAX(CASE WHEN {2} THEN 1 ELSE 0 END) = 0",
        key.join(", t."),
        same(index),
        same(key)
    )
}

/// Such a row has a stand-in for its value until its own record comes.
pub fn holder_rejected(table: impl std::fmt::Display) -> cdm_base::Error {
    cdm_base::Error::failed(format!(
        "a unique value moves between rows of {table}, and one of its records was rejected, whose row may have \
         lost its own; mend that record"
    ))
}

/// The parts of a key whose text a store may not keep, each with whether it is a JSON value, where
/// `1` and `"1"` differ.
#[derive(Debug, Default)]
pub struct Spelling(Vec<(usize, bool)>);

impl Spelling {
    /// `field` fills the key's column `at`. `keeps_text` says that the column tells any two texts apart.
    pub fn add(&mut self, at: usize, field: &Column, keeps_text: bool) {
        match field.kind {
            Type::Json | Type::Bson => self.0.push((at, true)),
            Type::String(_) if !keeps_text => self.0.push((at, false)),
            _ => {}
        }
    }

    /// Rows that differ in these columns are not one row either.
    pub fn add_exactly(&mut self, columns: &[usize]) {
        self.0.extend(columns.iter().map(|&at| (at, true)));
    }

    pub fn is_needed(&self) -> bool {
        !self.0.is_empty()
    }

    /// A positive hash of those parts, good for this process alone. `values` is by column.
    #[inline]
    pub fn of(&self, values: &[Option<Raw<'_>>]) -> Option<i64> {
        if self.0.is_empty() {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        for &(at, is_json) in &self.0 {
            values[at]
                .map(|value| (value.text(), is_json && value.kind() == RawKind::String))
                .hash(&mut hasher);
        }
        Some((hasher.finish() >> 1) as i64)
    }
}
