//! The state file: what incremental reads have delivered.
//!
//! It is NDJSON: a header that binds it to one source and one target, then one line for each key.
//! `cdm-read` only reads it, and sends the entries that should change down the stream; `cdm-write` sees to
//! it that runs from one state take turns; `cdm-mark done` saves the entries.

mod file;
mod only_copies;
mod save;
mod side_files;
mod tracked;
mod turn;

use std::path::Path;

use cdm_base::{Context, Result, usage};
use cdm_stream::{Receipt, Shard, State, StateBasis, folders};
use serde::Serialize;
use serde_json::value::RawValue;

pub(crate) use only_copies::check_overwrite;
pub use only_copies::{holds_only_copies, note_only_copies, only_copy_refusal};
pub use save::save;
use side_files::SideFiles;
pub(crate) use tracked::announce;
pub use tracked::retire;
pub(crate) use turn::{Record, Turn};

/// What a state file is bound to on the reading side.
#[derive(Debug, Clone, Copy)]
pub struct SourceName<'a> {
    /// As the connector resolved it.
    pub resolved: &'a str,
    /// A [`cdm_links::Location::identity`], which is all that version 1 of the file holds.
    pub typed: &'a str,
}

/// A state file as it was when it was read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateFile {
    source: String,
    seen: Option<String>,
}

impl StateFile {
    /// Visits each key and its value. A missing file has no entries; one that belongs to another source
    /// is an error.
    pub fn read(
        path: &Path,
        source: SourceName<'_>,
        mut visit: impl FnMut(&str, &RawValue) -> Result<()>,
    ) -> Result<Self> {
        let mut read = || {
            let Some((header, entries)) = file::open(path)? else { return Ok(None) };
            let expected = if header.cdm_state == 1 { source.typed } else { source.resolved };
            if header.source != expected && header.source != private_source(expected) {
                usage!(
                    "it belongs to {}, not to {expected}; give each source its own state file",
                    header.source
                );
            }
            entries.visit(&mut visit).map(Some)
        };
        let seen = read().with_context(|| about(path))?;
        Ok(Self { source: source.resolved.into(), seen })
    }

    /// For entries that describe what was delivered, and that no file keeps.
    pub fn unsaved(source: &str) -> Self {
        Self { source: source.into(), seen: None }
    }

    /// The line that asks for `value` to be remembered. Of several with one key the last counts,
    /// so shards that keep a cursor each need a key each.
    pub fn entry(&self, key: &str, value: &impl Serialize) -> Result<State> {
        Ok(State {
            source: self.source.clone(),
            seen: self.seen.clone(),
            key: key.into(),
            value: serde_json::value::to_raw_value(value)?,
            id: None,
            repeat: false,
            bare: false,
            transient: false,
            private: false,
            extra: Default::default(),
        })
    }
}

/// What a reader tells the writer of its state file. It is taken before the source is read, so a run that
/// commits later than this cannot go unnoticed.
pub fn basis(path: &Path, shard: Option<Shard>) -> Result<StateBasis> {
    let look = || -> Result<StateBasis> {
        let path = side_files::real_path(path)?;
        let unsaved = file::digest(&SideFiles::new(&path, shard).unsaved)?;
        let (header, seen) = match file::open(&path)? {
            Some((header, entries)) => (header, Some(entries.digest()?)),
            None => Default::default(),
        };
        Ok(StateBasis {
            path,
            host: host_name(),
            seen,
            unsaved,
            target: header.target,
            filled: header.filled,
            positions: header.positions,
            pipeline: header.pipeline,
            unfinished: header.checkpoint.map(|number| (header.run, number)),
            staged: header.staged,
            narrowed: header.narrowed,
            ..StateBasis::default()
        })
    };
    look().with_context(|| about(path))
}

/// What the state has passed over would never come.
pub(crate) fn check_narrowing(begin: &cdm_stream::Begin) -> Result<()> {
    if let Some(state) = &begin.state
        && let Some(earlier) = state.widened()
    {
        usage!(
            "the state in {} has passed over what an earlier run's {} left out, which this run would miss; \
             give each choice of rows and columns its own state file, remove this one to load everything again \
             into an empty target, or give --retarget to go on without that data; a filter that varies on purpose \
             takes --state-as NAME",
            state.path.display(),
            earlier.by
        );
    }
    Ok(())
}

/// Whether the target that a state file is bound to keeps a row that comes again beside the earlier one.
pub fn target_appends(path: &Path) -> Result<bool> {
    Ok(file::open(path).with_context(|| about(path))?.is_some_and(|(header, _)| header.appends))
}

/// Whether a receipt is a later one of the `run` that saved the state at checkpoint `saved`.
fn comes_after(receipt: &Receipt, run: &str, saved: u64) -> bool {
    receipt.run == run && receipt.checkpoint.is_none_or(|number| number > saved)
}

/// The source may itself be a partition's folder.
fn private_source(source: &str) -> String {
    let mut private = folders::digest_all(&format!("{source}/")).into_owned();
    private.pop();
    private
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn about(path: &Path) -> String {
    format!("--state {}", path.display())
}
