//! The formats that are made of text, and their encodings. Spreadsheets share its rules for tables.
//! It knows no store.

mod charset;
mod dates;
mod delimited;
mod fixed;
pub mod flags;
mod input;
mod json;
mod logs;
mod pretty;
mod rejects;
mod rows;
mod sampling;
mod schema;
pub mod shape;
mod specs;
mod stats;
mod stored;

use cdm_format_api::{DecodeOptions, Decoder, EncodeOptions, Encoded, Encoder, Input};

pub use rows::{Conversion, Guess, Repeats, Spelling, distinct_names};
pub use specs::{CSV, FIXED, JSON, NDJSON, PRETTY, REGEX, REJECTS, STATS, TEXT};
pub use stored::TextDialect;
