//! Records written to files: one named file, parts in a directory, `-` or `stream:`.

mod align;
mod buckets;
mod changes;
mod commit;
mod config;
mod folder;
mod follow;
mod held;
mod kept;
mod listing;
mod overflow;
mod own_output;
mod pack;
mod part;
mod router;
mod scope;
mod stdout_file;
mod table;
mod target;

use cdm_base::{ReplaceScope, Result, fail, units};
use cdm_stream::Item;
use clap::Args;

pub use self::target::FileTarget;

use self::commit::Outcome;
use self::config::{Config, Destination};
use self::own_output::OwnOutput;
use self::router::Router;
use self::scope::Scope;
use cdm_commit::{Deletes, Delivery, Downstream, Effects, Prepared, Sink, WriteRequest};

/// The flags of a file target, whether it gets records or files.
#[derive(Debug, Clone, Default, Args)]
pub struct FileWriteArgs {
    #[command(flatten)]
    pub formats: cdm_formats::WriteFlags,

    #[command(flatten)]
    pub records: RecordWriteArgs,

    #[command(flatten)]
    uploader: cdm_file_copy::UploadArgs,

    #[command(flatten)]
    copy: cdm_file_copy::CopyArgs,
}

fn extension(text: &str) -> Result<String, &'static str> {
    if text.len() < 2 || !text.starts_with('.') || text.contains('/') || text.ends_with(".md5") {
        return Err("expected a dot and then a name, like .dat");
    }
    Ok(text.into())
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Records to files")]
pub struct RecordWriteArgs {
    /// Start the names of a directory's parts with this [default: the table's name]
    #[arg(long, value_name = "NAME")]
    file_prefix: Option<String>,

    /// End the names of parts with this, like .dat [default: the format's extension]
    #[arg(long, value_name = ".TEXT", value_parser = extension)]
    file_extension: Option<String>,

    /// Let --mode replace remove every file of the directory whose name starts with this, which may be empty
    #[arg(long, value_name = "PREFIX")]
    replace_files: Option<String>,

    /// Start a new part before one grows past this size, like 128MB
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    max_file_size: Option<u64>,

    /// Put the parts in Hive-style folders, COL=VALUE/; a list or repeated for deeper folders. Also partitions a new Hive table
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    pub partition_by: Vec<String>,

    /// What --mode replace removes under --partition-by, or from the copy of an export: the partitions that the stream holds, or all
    #[arg(long, value_name = "partitions|all")]
    pub replace_scope: Option<ReplaceScope>,

    /// These three are flags of row stores, which parts honour too.
    #[arg(skip)]
    pub replace_where: Option<String>,
    #[arg(skip)]
    pub param: Vec<(String, String)>,
    #[arg(skip)]
    pub add_columns: bool,

    /// Write the table's name, types, key and dialect to a visible sidecar, which a named file needs to read back exactly
    #[arg(long)]
    meta: bool,
}

struct RecordSink {
    router: Router,
    commit: Outcome,
    own_output: OwnOutput,
}

impl RecordSink {
    /// `destination` is as typed, since `${tableName}` differs from table to table.
    fn new(destination: &str, args: &FileWriteArgs, request: WriteRequest<'_>) -> Result<Self> {
        Ok(Self {
            router: Router::new(Config::new(destination, args, request)?),
            commit: Outcome::default(),
            own_output: OwnOutput::default(),
        })
    }
}

impl Sink for RecordSink {
    fn target(&self) -> String {
        self.router.config.shown.clone()
    }

    fn delivery(&self) -> Delivery {
        match self.router.config.destination {
            Destination::Store(_) => Delivery::Store,
            Destination::Stdout => Delivery::Stdout,
            Destination::Stream => Delivery::Stream,
        }
    }

    fn effects(&self) -> Effects {
        let config = &self.router.config;
        if config.uploader().is_none() {
            return Effects::OF_A_PIPE;
        }
        let deletes = match config.scope {
            _ if !config.has_parts => Deletes::Nothing,
            Scope::Nothing => Deletes::Nothing,
            Scope::All if config.shard.is_some() => Deletes::OwnShare,
            Scope::All => Deletes::Everything,
            Scope::Partitions { .. } | Scope::Where(_) => Deletes::BoundedOwnShare,
        };
        Effects { deletes, repeat_is_harmless: config.scope != Scope::Nothing, is_atomic: true }
    }

    fn write(&mut self, item: Item, out: &mut Downstream<'_>) -> Result<()> {
        match item {
            Item::Upcoming(tables) => self.router.check_ahead(&tables),
            Item::Table(table) => self.router.switch_to(&table, out),
            Item::Records(batch) => {
                self.own_output.check(&self.router.config, &batch)?;
                self.router.write(batch, out)
            }
            Item::Pause => self.router.pause(out),
            Item::File(_) => fail!(
                "{} takes records, and the stream has files; to parse them, put cdm-read stream: before it",
                self.target()
            ),
            Item::Schema(_)
            | Item::Chunk(_)
            | Item::Eof(_)
            | Item::Reject(_)
            | Item::State(_)
            | Item::Change(_)
            | Item::Checkpoint(_)
            | Item::Unknown(_) => Ok(()),
        }
    }

    fn prepare(&mut self, out: &mut Downstream<'_>) -> Result<Prepared> {
        self.own_output.finish()?;
        self.router.finish(out)?;
        self.commit.prepare(&mut self.router, out)
    }

    fn commit(&mut self) -> Result<()> {
        self.commit.run(&self.router.config)?;
        self.router.discard();
        Ok(())
    }

    fn plan(&mut self) -> Result<String> {
        Ok(self.commit.describe(&self.router))
    }

    fn abort(&mut self) -> Option<String> {
        self.router.discard();
        self.commit.abort()
    }
}
