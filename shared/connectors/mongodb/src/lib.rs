//! MongoDB and DDS. A table is a collection, and a row is a document.

mod apply;
mod changes;
mod claim;
mod decode;
mod definition;
mod encode;
mod extended;
mod ids;
mod ranges;
mod server;
mod shape;
mod shell;
mod sink;
mod source;
mod statement;
mod stored_keys;
mod stored_values;
mod transactions;
mod usual_types;
mod writer;

use cdm_rows::{Capabilities, Escape, Quote, Quoting};
use cdm_spec::{ConnectorSpec, FlagSet, Holds, RowStore};

use sink::{MongoWriteArgs, sink};
use source::{ReadArgs, source};

pub const SPEC: ConnectorSpec = ConnectorSpec {
    scheme: &cdm_spec::schemes::MONGODB,
    holds: Holds::Rows(RowStore {
        capabilities: CAPABILITIES,
        read_flags: FlagSet::of::<ReadArgs>(),
        write_flags: FlagSet::of::<MongoWriteArgs>(),
        identity: |location| Ok(location.identity()),
        source: |location, flags| source(location, &flags.get()?),
        sink: |location, options, context| sink(location, options, &context.flags.get()?),
    }),
};

const QUOTING: Quoting = Quoting {
    // JavaScript.
    embedded: &[("", "$where", &Quoting::EXPRESSION), ("$function", "body", &Quoting::EXPRESSION)],
    ..Quoting::of(&[
        Quote::new("\"", Escape::Json),
        Quote::new("'", Escape::Json),
        Quote::new("/", Escape::Pattern),
    ])
};

const CAPABILITIES: Capabilities = Capabilities {
    name: "MongoDB",
    listing: true,
    condition: true,
    cursor: true,
    changes: true,
    parallel_read: true,
    shard: true,
    modes: Capabilities::SQL.modes,
    create: true,
    parallel_write: true,
    bson: true,
    visible_only: true,
    quoting: &QUOTING,
    applies_changes: true,
    ..Capabilities::NONE
};

const SYSTEM: &str = "mongodb";
const ID: &str = "_id";
const NATIVE_OBJECT_ID: &str = "mongodb:objectId";
