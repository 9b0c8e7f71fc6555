//! Elasticsearch, OpenSearch and CSS, through the API that they share. A table is an index.

mod action;
mod apply;
mod claim;
mod cluster;
mod date_field;
mod date_format;
mod definition;
mod flags;
mod hidden;
mod indices;
mod mapping;
mod respell;
mod sink;
mod source;
mod survey;
mod writer;

use cdm_rows::{Capabilities, Escape, Quote, Quoting};
use cdm_spec::{ConnectorSpec, FlagSet, Holds, RowStore};

use flags::{ReadArgs, WriteArgs};
use sink::sink;
use source::source;

pub const SPEC: ConnectorSpec = ConnectorSpec {
    scheme: &cdm_spec::schemes::ELASTICSEARCH,
    holds: Holds::Rows(RowStore {
        capabilities: CAPABILITIES,
        read_flags: FlagSet::of::<ReadArgs>(),
        write_flags: FlagSet::of::<WriteArgs>(),
        identity: |location| Ok(location.identity()),
        source: |location, flags| source(location, &flags.get()?),
        sink: |location, options, context| sink(location, options, &context.flags.get()?, context.clock),
    }),
};

const QUERY_STRING: Quoting =
    Quoting::of(&[Quote::new("\"", Escape::Backslash), Quote::new("/", Escape::Pattern)]);

/// The query DSL, or a query string.
const QUOTING: Quoting = Quoting {
    unbraced: Some(&QUERY_STRING),
    embedded: &[
        ("query_string", "query", &QUERY_STRING),
        ("simple_query_string", "query", &QUERY_STRING),
        // Painless.
        ("script", "script", &Quoting::EXPRESSION),
        ("script", "source", &Quoting::EXPRESSION),
        ("script", "inline", &Quoting::EXPRESSION),
    ],
    ..Quoting::JSON
};

const CAPABILITIES: Capabilities = Capabilities {
    name: "Elasticsearch",
    listing: true,
    condition: true,
    parallel_read: true,
    shard: true,
    modes: Capabilities::SQL.modes,
    create: true,
    parallel_write: true,
    visible_only: true,
    quoting: &QUOTING,
    applies_changes: true,
    ..Capabilities::NONE
};

const SYSTEM: &str = "elasticsearch";
/// The field in which a record names the formats that its times were stored in, where they differ among documents.
const FORMATS: &str = "_es_formats";
const ID: &str = "_id";
const ROUTING: &str = "_routing";
/// Starts the ids made for records that have no key. They mean nothing, so a read leaves them out.
const MADE_ID: &str = "cdm~";
