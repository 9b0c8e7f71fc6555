//! MySQL and MariaDB. Rows are read in the binary protocol, whose floats are exact, and written by LOAD DATA.

mod apply;
mod batch;
mod bulk;
mod catalog;
mod changes;
mod charset;
mod collations;
mod counters;
mod decode;
mod dialect;
mod encode;
mod errors;
mod floats;
mod hidden;
mod labels;
mod lenient;
mod local_times;
mod offsets;
mod reader;
mod respell;
mod row_size;
mod schema;
mod session;
mod settings;
mod tokens;
mod transactions;
mod types;
mod unseen;
mod watchdog;
mod widen;
mod writer;
mod zone;

use cdm_base::Result;
use cdm_clock::{Clock, Zone};
use cdm_links::Location;
use cdm_rows::{Capabilities, Escape, Quote, Quoting, RowSink, RowSource, WriteOptions};
use cdm_spec::{ConnectorSpec, FlagSet, Holds, RowStore};
use cdm_sql::{ServerSink, ServerSource};

use session::Session;
use settings::Settings;

pub const SPEC: ConnectorSpec = ConnectorSpec {
    scheme: &cdm_spec::schemes::MYSQL,
    holds: Holds::Rows(RowStore {
        capabilities: CAPABILITIES,
        read_flags: FlagSet::of::<MySqlReadArgs>(),
        write_flags: FlagSet::of::<MySqlWriteArgs>(),
        identity: settings::identity,
        source: |location, flags| source(location, &flags.get()?),
        sink: |location, options, context| sink(location, options, context.clock, &context.flags.get()?),
    }),
};

/// No session has NO_BACKSLASH_ESCAPES.
const QUOTING: Quoting = Quoting {
    name: Some(Quote::new("`", Escape::Doubled)),
    ..Quoting::of(&[
        Quote::new("'", Escape::DoubledAndBackslash),
        Quote::new("\"", Escape::DoubledAndBackslash),
        Quote::new("`", Escape::Doubled),
        Quote::comment("-- ", "\n"),
        Quote::comment("#", "\n"),
        Quote::comment("/*", "*/"),
    ])
};

const CAPABILITIES: Capabilities = Capabilities {
    name: "MySQL",
    visible_only: true,
    quoting: &QUOTING,
    modes: Capabilities::WITH_SYNC,
    with_schema: true,
    changes: true,
    applies_changes: true,
    ..Capabilities::SQL
};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "MySQL")]
struct MySqlReadArgs {
    /// What becomes of a date that is not on the calendar, such as 0000-00-00 or 2020-05-00; keep leaves it to the target
    #[arg(long, value_name = "POLICY", default_value = "keep")]
    mysql_zero_dates: ZeroDates,

    /// What becomes of text with a character that Unicode lacks; replace puts ? or U+FFFD in its place
    #[arg(long, value_name = "POLICY", default_value = "reject")]
    mysql_bad_text: BadText,

    #[command(flatten)]
    session: MySqlSessionArgs,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "MySQL")]
struct MySqlSessionArgs {
    /// Take a TIMESTAMP for a time with no zone, as the server's own clients do, and leave the session in the server's zone
    #[arg(long)]
    mysql_local_times: bool,

    /// Run this on each new connection, like "SET foreign_key_checks = 0"; repeatable
    #[arg(long, value_name = "SQL")]
    mysql_session: Vec<String>,
}

impl MySqlSessionArgs {
    fn settings(&self, location: &Location) -> Result<Settings> {
        let mut settings = Settings::new(location)?;
        settings.has_local_times = self.mysql_local_times;
        settings.first_statements.clone_from(&self.mysql_session);
        Ok(settings)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum ZeroDates {
    #[default]
    Keep,
    Reject,
    Null,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "MySQL")]
struct MySqlWriteArgs {
    /// The type for a timestamptz from another system: timestamp holds 1970 to 2038, and datetime any year, as the time in UTC or --zone
    #[arg(long, value_name = "TYPE", default_value = "timestamp")]
    mysql_instants: Instants,

    /// What becomes of a date or time that is infinite; limit stores the first or last one that the column holds
    #[arg(long, value_name = "POLICY", default_value = "reject")]
    mysql_infinity: Infinity,

    #[command(flatten)]
    session: MySqlSessionArgs,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Instants {
    #[default]
    Timestamp,
    Datetime,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum BadText {
    #[default]
    Reject,
    Replace,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Infinity {
    #[default]
    Reject,
    Limit,
}

fn source(location: &Location, args: &MySqlReadArgs) -> Result<Box<dyn RowSource>> {
    let mut settings = args.session.settings(location)?;
    settings.zero_dates = args.mysql_zero_dates;
    settings.replaces_bad_text = args.mysql_bad_text == BadText::Replace;
    Ok(Box::new(ServerSource::new(Session::open(&settings)?)))
}

fn sink(
    location: &Location,
    options: WriteOptions,
    clock: Clock,
    args: &MySqlWriteArgs,
) -> Result<Box<dyn RowSink>> {
    let mut settings = args.session.settings(location)?;
    settings.zone = clock.given_zone();
    settings.limits_infinity = args.mysql_infinity == Infinity::Limit;
    settings.datetime_zone =
        (args.mysql_instants == Instants::Datetime).then(|| settings.zone.unwrap_or(Zone::UTC));
    Ok(Box::new(ServerSink::<Session>::open(settings, options)?))
}
