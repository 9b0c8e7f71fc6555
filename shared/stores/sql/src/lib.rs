//! What all SQL servers do alike. A connector supplies a [`Reader`] and a [`Writer`], which
//! know its catalog, its types and its wire; [`ServerSource`] and [`ServerSink`] do the rest.

pub mod ahead;
mod connection;
mod cursor;
mod cut;
pub mod mysql;
mod ranges;
mod read;
pub mod scratch;
pub mod statements;
pub mod text;
mod write;

pub use connection::{Connection, Destination, Fault, Refusal, refusal_reason};
pub use cursor::{count_below, transactions};
pub use read::{Reader, ServerSource, listing, unreadable_row};
pub use write::{
    Access, Attempted, ChangeDialect, Claim, Codec, Compared, Existing, ForeignKey, FreshLoad, Located,
    Numbered, Obvious, Referrer, ServerSink, Slot, Trigger, Unseen, WriteDialect, Writer, beyond, wider,
};
