//! SQLite as a source and a target of rows.

mod apply;
mod bounds;
mod catalog;
mod cell;
mod connection;
mod counters;
mod declared;
mod dialect;
mod hidden;
mod insert;
mod load;
mod new_file;
mod ranges;
mod reading;
mod references;
mod schema;
mod setup;
mod sink;
mod source;
mod spool;
mod stored_keys;
mod sync;
mod zone;

use std::path::PathBuf;

use cdm_base::{Result, usage};
use cdm_clock::Zone;
use cdm_links::Location;
use cdm_rows::{Capabilities, Escape, Quote, Quoting, RowSink, RowSource, WriteOptions};
use cdm_spec::{ConnectorSpec, FlagSet, Holds, RowStore};

pub const SPEC: ConnectorSpec = ConnectorSpec {
    scheme: &cdm_spec::schemes::SQLITE,
    holds: Holds::Rows(RowStore {
        capabilities: CAPABILITIES,
        read_flags: FlagSet::NONE,
        write_flags: FlagSet::NONE,
        identity: |location| Ok(location.identity()),
        source: |location, _| source(location),
        sink: |location, options, context| sink(location, options, context.clock.given_zone()),
    }),
};

const QUOTING: Quoting = Quoting {
    quotes: &[
        Quote::new("'", Escape::Doubled),
        Quote::new("\"", Escape::Doubled),
        Quote::new("`", Escape::Doubled),
        Quote { open: "[", close: "]", escape: Escape::Doubled },
        Quote::comment("--", "\n"),
        Quote::comment("/*", "*/"),
    ],
    ..Quoting::SQL
};

const CAPABILITIES: Capabilities = Capabilities {
    name: "SQLite",
    visible_only: true,
    parallel_write: false,
    quoting: &QUOTING,
    modes: Capabilities::WITH_SYNC,
    with_schema: true,
    applies_changes: true,
    ..Capabilities::SQL
};

fn source(location: &Location) -> Result<Box<dyn RowSource>> {
    Ok(Box::new(source::Source::open(path(location)?)?))
}

fn sink(location: &Location, options: WriteOptions, zone: Option<Zone>) -> Result<Box<dyn RowSink>> {
    if options.reset_others {
        usage!("--reset-others does not apply to SQLite, whose UPDATE cannot ask for a default");
    }
    Ok(Box::new(sink::Sink::open(path(location)?, options, zone)?))
}

/// Absolute, so that SQLite takes no name for `:memory:` or a `file:` URI.
fn path(location: &Location) -> Result<PathBuf> {
    location.check_settings(&[])?;
    if location.names_directory() {
        usage!("expected a file, like sqlite:shop.db");
    }
    Ok(std::path::absolute(&location.path)?)
}
