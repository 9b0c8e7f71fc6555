//! PostgreSQL, and DWS through the same protocol. Rows travel as COPY text in both directions.

mod apply;
mod array;
mod attempts;
mod binary;
mod catalog;
mod changes;
mod charset;
mod counters;
mod decode;
mod dialect;
mod dws;
mod encode;
mod errors;
mod freeze;
mod gauss_login;
mod gauss_password;
mod hidden;
mod instants;
mod interval;
mod password_file;
mod pipeline;
mod pooler;
mod reader;
mod schema;
mod session;
mod settings;
mod stand_in;
mod transactions;
mod types;
mod writer;

use cdm_base::Result;
use cdm_clock::Clock;
use cdm_links::Location;
use cdm_rows::{Capabilities, Escape, Quote, Quoting, RowSink, RowSource, WriteOptions};
use cdm_spec::{ConnectorSpec, FlagSet, Flags, Holds, RowStore};
use cdm_sql::{ServerSink, ServerSource};

use encode::Nul;
use session::Session;
use settings::Settings;

pub const SPEC: ConnectorSpec = ConnectorSpec {
    scheme: &cdm_spec::schemes::POSTGRES,
    holds: Holds::Rows(RowStore {
        capabilities: CAPABILITIES,
        read_flags: FlagSet::of::<PostgresReadArgs>(),
        write_flags: FlagSet::of::<PostgresWriteArgs>(),
        identity: settings::identity,
        source: |location, flags| source(location, &flags.get()?),
        sink: |location, options, context| sink(location, options, context.clock, context.flags),
    }),
};

pub const DWS_SPEC: ConnectorSpec = ConnectorSpec {
    scheme: &cdm_spec::schemes::DWS,
    holds: Holds::Rows(RowStore {
        capabilities: DWS_CAPABILITIES,
        read_flags: FlagSet::of::<PostgresReadArgs>(),
        write_flags: FlagSet::with(|command| {
            FlagSet::of::<PostgresWriteArgs>().add_to(FlagSet::of::<DwsWriteArgs>().add_to(command))
        }),
        identity: settings::identity,
        source: |location, flags| source(location, &flags.get()?),
        sink: |location, options, context| sink(location, options, context.clock, context.flags),
    }),
};

const QUOTING: Quoting = Quoting {
    quotes: &[
        Quote::new("'", Escape::Doubled),
        Quote { open: "E'", close: "'", escape: Escape::DoubledAndBackslash },
        Quote { open: "e'", close: "'", escape: Escape::DoubledAndBackslash },
        Quote::new("\"", Escape::Doubled),
        Quote::new("$", Escape::Tagged),
        Quote::comment("--", "\n"),
        Quote::comment("/*", "*/"),
    ],
    takes_offsets: true,
    ..Quoting::SQL
};

const CAPABILITIES: Capabilities = Capabilities {
    name: "PostgreSQL",
    all_schemas: true,
    visible_only: true,
    quoting: &QUOTING,
    modes: Capabilities::WITH_SYNC,
    with_schema: true,
    changes: true,
    applies_changes: true,
    ..Capabilities::SQL
};
const DWS_CAPABILITIES: Capabilities =
    Capabilities { name: "DWS", with_schema: false, changes: false, ..CAPABILITIES };

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "PostgreSQL")]
struct PostgresReadArgs {
    /// The encoding of text that is not UTF-8 in a SQL_ASCII database, like latin1 or gbk
    #[arg(long, value_name = "NAME", value_parser = charset::parse)]
    postgres_encoding: Option<&'static encoding_rs::Encoding>,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "PostgreSQL")]
struct PostgresWriteArgs {
    /// What becomes of a NUL character, which text and jsonb cannot hold; replace puts U+FFFD in its place
    #[arg(long, value_name = "POLICY", default_value = "reject")]
    postgres_nul: Nul,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "DWS")]
struct DwsWriteArgs {
    /// The columns whose hash spreads a created table over the nodes [default: the key]
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub dws_distribute_by: Vec<String>,
}

fn source(location: &Location, args: &PostgresReadArgs) -> Result<Box<dyn RowSource>> {
    let session = Session::open(&Settings { encoding: args.postgres_encoding, ..Settings::new(location)? })?;
    Ok(Box::new(ServerSource::new(session)))
}

fn sink(location: &Location, options: WriteOptions, clock: Clock, flags: &Flags) -> Result<Box<dyn RowSink>> {
    let mut settings = Settings::new(location)?;
    settings.distribute_by = flags.get::<DwsWriteArgs>()?.dws_distribute_by;
    settings.nul = flags.get::<PostgresWriteArgs>()?.postgres_nul;
    settings.set_zone(clock.given_zone());
    Ok(Box::new(ServerSink::<Session>::open(settings, options)?))
}
