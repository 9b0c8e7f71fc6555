//! Control lines, and the items that a stream is made of.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Batch, Change, Checkpoint, Headers, Narrowing, Partitions, Progress, Reject, SchemaLine, Table};

/// Keys that this version does not know, and passes on.
pub type Extra = serde_json::Map<String, serde_json::Value>;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What comes between `begin` and `end`.
#[derive(Debug, Clone)]
pub enum Item {
    /// What the source has besides rows: defaults, indexes, views. It comes before any table.
    Schema(SchemaLine),
    /// The tables that will follow, so that a writer can check them all before its first row.
    /// One with no columns is known only by its name.
    Upcoming(Vec<Arc<Table>>),
    /// Precedes the records of a table, and comes even if it has none.
    Table(Arc<Table>),
    /// What the next records of the current table do.
    Change(Change),
    Records(Batch),
    File(FileHead),
    Chunk(Chunk),
    Eof(Eof),
    Reject(Box<Reject>),
    State(State),
    Checkpoint(Checkpoint),
    /// A control line of a kind that this version does not know.
    Unknown(String),
    /// No input is ready, so output that is being held back should go now.
    Pause,
}

/// The body of an `upcoming` line.
#[derive(Serialize, Deserialize)]
pub(crate) struct Upcoming<T> {
    pub tables: Vec<T>,
}

/// Appends a control line.
pub fn encode(out: &mut Vec<u8>, kind: &str, body: &impl Serialize) {
    out.extend_from_slice(format!("{{\"_cdm\":\"{kind}\"").as_bytes());
    let brace = out.len();
    serde_json::to_writer(&mut *out, body).expect("a control line has only text keys");
    if out.len() == brace + 2 {
        out.remove(brace);
    } else {
        out[brace] = b',';
    }
    out.push(b'\n');
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Begin {
    pub version: u32,
    #[serde(default)]
    pub run: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub now: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone: Option<String>,
    /// The zone is from `--zone`, and not the machine's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zone_given: bool,
    #[serde(default)]
    pub max_errors: MaxErrors,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shard: Option<Shard>,
    /// A digest of the key ranges that the shard is one of. Without it, shards go by a hash, or by their state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ranges: Option<String>,
    /// The source left out what an earlier run delivered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subset: bool,
    /// The source is files that `cdm-mark` may remove, and no state file lists them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tracked: bool,
    /// For a replay of rejects: the directories in which writers note what they have delivered of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replay: Vec<PathBuf>,
    /// At some point only the end of input said that the data was complete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsealed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Option<StateBasis>,
    /// The same for all runs from one state. It names staged data, and the position that a target keeps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<String>,
    /// The number of the checkpoint that this stream goes on from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resumed: Option<u64>,
    /// In a stream of changes: the first copy comes with checkpoints, so that a later run can go on with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resumable: bool,
    /// The source goes on until a signal asks it to end, so the other stages wait for that end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follow: bool,
    /// A digest of the transforms so far, in a stream with changes or checkpoints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pipeline: Option<String>,
    /// A digest of the source, and of the conditions that chose from it so far.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selection: Option<String>,
    /// The columns to which a stage gave one value throughout, each with a digest of that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub constants: BTreeMap<String, String>,
    /// The directories whose files the source takes: how the names of those start, and where each really is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub listed: BTreeMap<String, String>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The state file that a run started from, as its reader found it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StateBasis {
    pub path: PathBuf,
    pub host: String,
    /// A digest of the file; `None` if there was none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Option<String>,
    /// A digest of the receipt that a run had left beside it, unsaved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsaved: Option<String>,
    /// Where earlier runs delivered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<String>,
    /// The tables that they put rows in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filled: BTreeSet<String>,
    /// By table of a target that keeps its position in a log, the sequence at which they left it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub positions: BTreeMap<String, String>,
    /// The transforms that their records went through; see [`Begin::pipeline`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub pipeline: Option<String>,
    /// The run that saved the file at a checkpoint and never ended, and that checkpoint's number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unfinished: Option<(String, u64)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub staged: Option<Progress>,
    /// What earlier runs left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub narrowed: Vec<Narrowing>,
    /// What the stages of this run so far leave out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub narrowing: Vec<Narrowing>,
    /// The tables of this run, if it names each.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tables: Vec<String>,
    /// The stream holds files as they are, and one that a stage leaves out does not enter the state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copies: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub records: u64,
    #[serde(default)]
    pub files: u64,
    #[serde(default)]
    pub read: u64,
    #[serde(default)]
    pub filtered: u64,
    #[serde(default)]
    pub rejected: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub partial: bool,
    #[serde(flatten)]
    pub extra: Extra,
}

/// The `error` line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub stage: String,
    pub message: String,
    pub temporary: bool,
    pub status: u8,
    /// With status 3: the writer declares that running again is safe.
    #[serde(skip_serializing_if = "is_default")]
    pub repeat_is_harmless: bool,
}

/// The `file` line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileHead {
    pub id: u64,
    /// Relative, with `/` between its parts. Whoever writes it must check that it stays inside.
    pub path: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<u64>,
    /// The offset of its first chunk. The target has kept what is before that from an earlier run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: u64,
    /// RFC 3339.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mtime: Option<String>,
    /// RFC 3339. The content was written no later than this, whatever `mtime` was set to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: Option<String>,
    /// It was read so soon after its last change that a later one may have the same whole second.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fresh: bool,
    /// The permissions of a file that not everybody may read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<u32>,
    /// The source may be deleted after this run, so only equal content is a reason to skip the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tracked: bool,
    #[serde(flatten)]
    pub headers: Box<Headers>,
    /// Publish only after `end`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold: bool,
    /// A `stream:` hop made it from this table's records.
    #[serde(default, skip_serializing_if = "is_default")]
    pub table: Option<String>,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Chunk {
    pub id: u64,
    pub offset: u64,
    pub data: Vec<u8>,
    pub extra: Extra,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Eof {
    pub id: u64,
    pub size: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub md5: Option<String>,
    /// For a file that a `stream:` hop made, how many of the job's records it holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub records: Option<u64>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl Eof {
    /// What the file counts for in the job's totals.
    pub fn weight(&self) -> u64 {
        self.records.unwrap_or(1)
    }
}

/// One entry that an incremental read wants remembered.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct State {
    /// The location that the state is bound to, without secrets.
    pub source: String,
    /// A digest of the state file as it was read; `None` if there was none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Option<String>,
    /// A table's name or a file's path.
    pub key: String,
    pub value: Box<RawValue>,
    /// The file that the writer must confirm before this entry counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<u64>,
    /// It stands for a file that has changed, some of whose records an earlier run may have delivered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeat: bool,
    /// It stands for no data in this stream.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bare: bool,
    /// It only names a delivered file, and no state file keeps it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub transient: bool,
    /// A stage hides a column whose value is in the path, so a state file gets only a digest of that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub private: bool,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub version: u32,
    pub run: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shard: Option<Shard>,
    /// See [`Begin::ranges`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub ranges: Option<String>,
    pub now: String,
    pub zone: String,
    pub target: String,
    pub read: u64,
    pub written: u64,
    pub filtered: u64,
    pub rejected: u64,
    pub skipped: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub partial: bool,
    /// Rejects whose content no `--rejects` file holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsaved: u64,
    /// The stage that removed the content of one of those, and so must save it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub redacted_by: Option<String>,
    /// The named files, tables and partitions that now hold this run's data alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaced: Vec<String>,
    /// This and the next four come only from a run with a state file; see [`StateBasis`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub bound_to: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub filled: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub positions: BTreeMap<String, String>,
    /// A row that comes again goes to the one with its key, and not beside it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub merges: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeat_is_harmless: bool,
    /// Only from a shard that replaces partitions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partitions: Partitions,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pipeline: Option<String>,
    /// What this run and the earlier ones from its state have left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub narrowed: Vec<Narrowing>,
    /// The load went on from this checkpoint of an earlier run, and the counts include that run's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resumed: Option<u64>,
    /// It is the receipt of this checkpoint, and the run goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint: Option<u64>,
    /// What the checkpoint counts is durable, but not yet visible.
    #[serde(default, skip_serializing_if = "is_default")]
    pub staged: bool,
    #[serde(flatten)]
    pub extra: Extra,
}

/// Share `index` (from 0) of `count`, spelled `I/N`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').map(|(index, count)| (index.parse(), count.parse())) {
            Some((Ok(index), Ok(count))) if index < count => Ok(Self { index, count }),
            _ => Err("expected I/N with I from 0 to N-1, like 0/4".into()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

/// On the wire a number, or text like `"2.5%"`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value", into = "serde_json::Value")]
pub enum MaxErrors {
    Count(u64),
    Percent(f64),
}

impl Default for MaxErrors {
    fn default() -> Self {
        Self::Count(0)
    }
}

impl FromStr for MaxErrors {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let limit = match text.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|p| (0.0..=100.0).contains(p)).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        };
        limit.ok_or_else(|| "expected a count like 10, or a share like 0.5%".into())
    }
}

impl fmt::Display for MaxErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}

impl TryFrom<serde_json::Value> for MaxErrors {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<MaxErrors> for serde_json::Value {
    fn from(limit: MaxErrors) -> Self {
        match limit {
            MaxErrors::Count(count) => count.into(),
            MaxErrors::Percent(_) => limit.to_string().into(),
        }
    }
}
