//! Alibaba Cloud Tablestore: wide tables as rows or as versioned cells, and time-series tables.

mod apply;
mod attributes;
mod catalog;
mod claim;
mod client;
mod convert;
mod decode;
mod encode;
mod failure;
mod flags;
mod load;
mod messages;
mod plain;
mod range;
mod replace;
mod scan;
mod series;
mod sink;
mod source;
mod writer;

use cdm_rows::Capabilities;
use cdm_spec::{ConnectorSpec, FlagSet, Holds, RowStore};

use flags::{ReadArgs, WriteArgs};
use sink::sink;
use source::source;

pub const SPEC: ConnectorSpec = ConnectorSpec {
    scheme: &cdm_spec::schemes::TABLESTORE,
    holds: Holds::Rows(RowStore {
        capabilities: CAPABILITIES,
        read_flags: FlagSet::of::<ReadArgs>(),
        write_flags: FlagSet::of::<WriteArgs>(),
        identity: |location| Ok(location.identity()),
        source: |location, flags| source(location, &flags.get()?),
        sink: |location, options, context| sink(location, options, &context.flags.get()?),
    }),
};

const CAPABILITIES: Capabilities = Capabilities {
    name: "Tablestore",
    listing: true,
    time_range: true,
    parallel_read: true,
    shard: true,
    modes: Capabilities::SQL.modes,
    create: true,
    parallel_write: true,
    visible_only: true,
    applies_changes: true,
    ..Capabilities::NONE
};

/// The fields of a cell, after those of its row's key.
const COLUMN: &str = "_column";
const TIMESTAMP: &str = "_timestamp";
const VALUE: &str = "_value";
const TYPE: &str = "_type";

/// Starts `Column::native`.
const NATIVE: &str = "tablestore:";
