//! The wire between stages: records, control lines, types and the seal. See cdm-stream(5).
//!
//! A [`Reader`] turns bytes into [`Item`]s and a [`Writer`] turns them back. Records travel in a
//! [`Batch`], which is their JSON text plus the span of each value. An [`Emitter`] builds batches.

mod batch;
pub mod bson;
mod change;
mod change_log;
pub mod codec;
mod control;
mod control_line;
mod counter;
mod delimited;
mod emitter;
pub mod equivalents;
mod feed;
pub mod folders;
mod headers;
mod infer;
pub mod json;
mod lending;
mod lines;
mod narrowing;
pub mod number;
mod origin;
mod partitions;
mod plain;
mod raw;
mod reader;
mod redaction;
mod reject;
mod room;
mod scan;
mod schema;
mod seal;
mod selection;
pub mod simd;
pub mod special;
mod table;
pub mod temporal;
mod types;
mod value;
mod writer;
pub mod zones;

pub use batch::{Batch, Record};
pub use change::{CHANGES, CHECKPOINTS, Change, Checkpoint, Operation, Progress};
pub use change_log::ChangeRecords;
pub use control::{
    Begin, Chunk, End, Eof, Extra, Failure, FileHead, Item, MaxErrors, Receipt, Shard, State, StateBasis,
    encode,
};
pub use control_line::ControlLine;
pub use counter::Counter;
pub use delimited::{Delimited, Form, Marking, Taken};
pub use emitter::{Emitter, Row, Template};
pub use feed::{AlwaysReady, Feed, Polled};
pub use headers::Headers;
pub use infer::Shape;
pub use lending::borrow_from;
pub use narrowing::Narrowing;
pub use partitions::{Partitions, check_shards};
pub use plain::Plain;
pub use raw::{Raw, RawKind};
pub use reader::Reader;
pub use redaction::{FieldUse, Trail};
pub use reject::{Reject, SchemaMemory};
pub use room::Room;
pub use schema::SchemaLine;
pub use table::{Column, PathPart, Table};
pub use types::Type;
pub use value::Value;
pub use writer::Writer;

/// The version of the stream format that this build writes, and the highest that it reads.
pub const VERSION: u32 = 1;
/// Of the lines of a `--rejects` file.
pub const REJECTS_VERSION: u32 = 1;
pub const MAX_LINE_BYTES: usize = 256 << 20;
pub const MAX_COLUMNS: usize = 20_000;
/// How many files may be between their `file` and `eof` lines at once.
pub const MAX_OPEN_FILES: usize = 256;
/// The size at which a batch is handed on.
pub const BLOCK_BYTES: usize = 128 << 10;
