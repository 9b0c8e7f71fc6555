//! One chosen file.

mod reader;
mod settling;

use std::io::{self, BufReader, Read, Seek};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use cdm_base::retry::retry;
use cdm_base::{Context, Error, Result, fail, interrupt};
use cdm_files::{Entry, changed_meanwhile};
use cdm_spill::File;
use cdm_stage::progress;
use cdm_stream::{Narrowing, Reject, State};

pub use self::reader::FileReader;
use super::delivered::{Delivered, Fingerprint};
use super::history::History;
use super::root::{Root, Shape};
use crate::commit::{Commits, record};
use crate::parts::PartName;
use crate::{Place, md5};

const LARGEST_BLOCK: usize = 512 << 10;
/// A file up to this size is read in one go, and can be read again.
const SMALL: u64 = 256 << 10;

/// A buffer that takes a small file whole, with room to notice that it has grown.
pub(crate) fn block_size(size: Option<u64>) -> usize {
    size.map_or(LARGEST_BLOCK, |size| size.saturating_add(1).clamp(4096, LARGEST_BLOCK as u64) as usize)
}

/// What all files of one selection share.
pub(super) struct Reading {
    pub commits: Arc<Commits>,
    pub md5_suffix: Option<String>,
    pub delivered: Option<Delivered>,
    /// The coarsest step in which a later run will see these files' times, if it compares them.
    pub compared_step: Option<Duration>,
    pub listed: Instant,
    pub allows_changed: bool,
    pub has_start_marker: bool,
}

/// Errors from its methods do not name the file; see [`Chosen::reject`] and [`Chosen::shown`].
#[derive(Clone)]
pub struct Chosen {
    pub(super) root: Arc<Root>,
    pub(super) reading: Arc<Reading>,
    pub(super) entry: Entry,
    pub(super) history: History,
    pub(super) was_packed_since: bool,
    /// Of the start of a file that has grown.
    pub(super) narrowed: Vec<Narrowing>,
    md5: Option<String>,
    /// The offset at which this run stops reading. The rest is left for a later run.
    held_from: Option<u64>,
    /// The hash of the bytes that were delivered, once a tracked file has been read through.
    xxh3: Arc<OnceLock<u64>>,
}

impl Chosen {
    pub(super) fn new(root: Arc<Root>, reading: Arc<Reading>, entry: Entry) -> Self {
        Self {
            root,
            reading,
            entry,
            history: History::New,
            was_packed_since: false,
            narrowed: Vec::new(),
            md5: None,
            held_from: None,
            xxh3: Arc::default(),
        }
    }

    pub fn history(&self) -> History {
        self.history
    }

    /// It was delivered before it was compressed, so its history counts the bytes inside.
    pub fn was_packed_since(&self) -> bool {
        self.was_packed_since
    }

    /// For a file that has grown in a way that does not just add records.
    pub fn take_as_changed(&mut self) {
        self.history = History::Changed;
    }

    /// Treats the file as ending at this offset, for this run.
    pub fn hold_from(&mut self, offset: u64) {
        self.held_from = Some(offset);
    }

    /// Whether a marker or a sidecar says that it is complete.
    pub fn is_vouched_for(&self) -> bool {
        self.reading.has_start_marker || self.reading.md5_suffix.is_some()
    }

    /// For a look at part of it, with no retries and no check at its end.
    pub fn read_from(&self, offset: u64) -> Result<Box<dyn Read + Send>> {
        Ok(self.place().store.open(&self.content_path(), offset, &self.entry)?.content)
    }

    /// Relative to the source's directory; for a source that is one file, its last part.
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    pub fn size(&self) -> Option<u64> {
        self.entry.size
    }

    pub fn mtime(&self) -> Option<SystemTime> {
        self.entry.mtime
    }

    pub fn mode(&self) -> Option<u32> {
        self.entry.mode
    }

    /// Whether `cdm-mark` will be told of it.
    pub fn is_tracked(&self) -> bool {
        self.reading.delivered.is_some()
    }

    /// Whether a state file will say how much of it was delivered.
    pub fn is_remembered(&self) -> bool {
        self.reading.delivered.as_ref().is_some_and(Delivered::is_kept)
    }

    pub fn place(&self) -> &Place {
        &self.root.place
    }

    /// Its path on the store.
    pub fn path(&self) -> String {
        self.root.path_of(self.name())
    }

    /// Where its bytes are, which an unfinished commit may not have given its name yet.
    fn content_path(&self) -> String {
        self.reading.commits.content_path(self.place(), self.path())
    }

    /// What a commit record says of it. Files that one record describes alike get the same `Arc`.
    pub fn description(&self) -> Result<Option<Arc<serde_json::Value>>> {
        let is_loose = matches!(self.root.shape, Shape::File(_)) && PartName::parse(self.name()).is_none();
        match self.reading.commits.description(self.place(), &self.path()) {
            // Another user's record must not keep a file that is merely beside it from being read.
            Err(_) if is_loose => Ok(None),
            description => description,
        }
    }

    /// Its whole location, without secrets.
    pub fn shown(&self) -> String {
        self.place().show(&self.path())
    }

    /// Reads from the start, resuming after a dropped connection, and counts progress. In place of its
    /// end comes an error if the file has changed or does not match its sidecar.
    pub fn open(&self) -> Result<FileReader> {
        FileReader::open(self, 0)
    }

    /// The same from an offset, with no check against its sidecar; see [`Chosen::verify`].
    pub fn open_at(&self, offset: u64) -> Result<FileReader> {
        FileReader::open(self, offset)
    }

    pub fn can_open_at(&self) -> bool {
        self.place().capabilities().read_from_offset && self.size().is_some_and(|size| size > SMALL)
    }

    /// Adds it to the digest of the files before it, by which a load that resumes tells that none has changed.
    pub fn add_to_digest(&self, before: u64) -> Result<u64> {
        let Entry { size, mtime, version, .. } = &self.entry;
        if mtime.is_none() && version.is_none() {
            fail!("{} has no time or version, so a change would go unseen; leave --resume out", self.shown());
        }
        let time = mtime.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        let facts = serde_json::to_vec(&(self.key(), size, time.map(|time| time.as_nanos()), version))?;
        Ok(xxhash_rust::xxh3::xxh3_64_with_seed(&facts, before))
    }

    /// Checks the file against its sidecar, if it must have one, by reading it through. For a caller
    /// that could not take back what it made of the content.
    pub fn verify(&self) -> Result<()> {
        if self.reading.md5_suffix.is_some() { self.read_through() } else { Ok(()) }
    }

    fn read_through(&self) -> Result<()> {
        progress::expect_bytes(self.size().unwrap_or(0));
        io::copy(&mut BufReader::with_capacity(block_size(self.size()), self.open()?), &mut io::sink())?;
        Ok(())
    }

    /// For formats that seek: the file itself, or a temporary copy of a remote one, already checked
    /// against its sidecar. Call [`Chosen::check_unchanged`] after reading it.
    pub fn open_seekable(&self) -> Result<File> {
        if self.place().location.is_local() {
            if self.is_remembered() {
                // For its hash, by which a later run tells a file that was only touched.
                self.read_through()?;
            } else {
                self.verify()?;
            }
            progress::add_bytes(self.size().unwrap_or(0));
            return Ok(std::fs::File::open(self.content_path())?.into());
        }
        let mut copy = File::temporary().context("cannot make a temporary copy; see TMPDIR")?;
        io::copy(&mut BufReader::with_capacity(block_size(self.size()), self.open()?), &mut copy)?;
        copy.rewind()?;
        Ok(copy)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        let step = self.place().capabilities().mtime_step;
        match retry(|| self.place().store.stat(&self.content_path()))? {
            Some(now) if self.fingerprint().describes(&now, step) => Ok(()),
            // It is known to be growing. A later run checks what was read against its hash.
            Some(now) if self.held_from.is_some() && now.size >= self.size() => Ok(()),
            _ => Err(changed_meanwhile()),
        }
    }

    /// The line to send once all of the file has been sent, under `--state` or `--track-files`.
    /// `line` is that of its last record, if it was parsed.
    pub fn state(&self, line: Option<u64>) -> Result<Option<State>> {
        let Some(delivered) = &self.reading.delivered else { return Ok(None) };
        let mut value = self.fingerprint();
        value.xxh3 = self.xxh3.get().map(|hash| format!("{hash:016x}"));
        (value.line, value.held_from) = (line, self.held_from);
        value.partial = matches!(self.history, History::Grown { partial: true, .. });
        if matches!(self.history, History::Grown { .. }) {
            value.narrowed.clone_from(&self.narrowed);
        }
        Ok(Some(State { repeat: self.is_repeat(), ..delivered.entry(&self.key(), value)? }))
    }

    /// The line to send before any record, so that a writer can refuse a repeat before it has changed anything.
    pub fn repeat_notice(&self) -> Result<Option<State>> {
        let state = if self.is_repeat() { self.state(None)? } else { None };
        Ok(state.map(|state| State { bare: true, ..state }))
    }

    fn is_repeat(&self) -> bool {
        self.history == History::Changed && !self.reading.allows_changed
    }

    /// Makes a reject of a failure that is the file's own. A failure of the connection stays an error.
    pub fn reject(&self, id: Option<u64>, error: Error) -> Result<Reject> {
        interrupt::check()?;
        let error = self.reading.commits.explain(error);
        if error.is_temporary() {
            return Err(error.context(self.shown()));
        }
        Ok(Reject::file(&self.shown(), id, error.message()))
    }

    pub(super) fn key(&self) -> String {
        let below = &self.path()[self.root.directory.len()..];
        self.place().absolute(&self.root.directory) + below
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        let mut fingerprint = Fingerprint::new(&self.entry, self.md5.clone());
        fingerprint.md5_suffix.clone_from(&self.reading.md5_suffix);
        fingerprint
    }

    /// The first call reads the whole file.
    pub(super) fn md5(&mut self) -> Result<String> {
        let sum = match self.md5.take() {
            Some(sum) => sum,
            None => md5::of_file(self.place(), &self.content_path(), self.size())?,
        };
        Ok(self.md5.insert(sum).clone())
    }

    fn sidecar(&self) -> Result<Option<String>> {
        let Some(suffix) = self.reading.md5_suffix.as_ref().filter(|_| !record::is_record(self.name()))
        else {
            return Ok(None);
        };
        let path = self.reading.commits.content_path(self.place(), self.path() + suffix);
        match self
            .place()
            .read_start(&path, 8192)?
            .as_deref()
            .map(|text| md5::parse_sidecar(text, self.name()))
        {
            None => fail!("its {suffix} sidecar is missing"),
            Some(None) => fail!("its {suffix} sidecar holds no MD5 sum"),
            Some(sum) => Ok(sum),
        }
    }
}
