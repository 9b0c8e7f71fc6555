//! Does what a record leaves unfinished, which takes a commit back or completes it.

use std::collections::BTreeSet;
use std::time::SystemTime;

use cdm_base::retry::retry;
use cdm_base::{Context, Result, workers};
use cdm_files::{NewFile, Publish, path};

use super::claim::Claim;
use super::record::{self, NAME, Record, Unfinished};
use crate::{Place, Uploader};

/// The most that S3 takes in one request.
const REMOVED_TOGETHER: usize = 1000;

/// A directory that this run has claimed.
pub(super) struct Directory {
    pub uploader: Uploader,
    pub path: String,
    pub claim: Claim,
    pub mode: Option<u32>,
    pub mtime: Option<SystemTime>,
}

impl Directory {
    fn place(&self) -> &Place {
        self.uploader.place()
    }

    pub fn path_of(&self, name: &str) -> String {
        format!("{}{name}", self.path)
    }

    /// Returns the record, after settling the commit of a run that died.
    pub fn recover(&self) -> Result<Option<Record>> {
        let place = self.place();
        let Some(saved) = Record::load_as_saved(place, &self.path)? else { return Ok(None) };
        if saved.unfinished.is_empty() && saved.next.is_none() {
            return Ok(Some(saved));
        }
        let mut record = saved.decide(place, &self.path)?;
        let Unfinished { remove, replace } = std::mem::take(&mut record.unfinished);
        let names = remove.keys().chain(replace.keys());
        let folders: BTreeSet<&str> = names.map(|name| path::split(name).0).collect();
        let sweep = |folder| Ok(_ = place.store.sweep(&self.path_of(folder)));
        workers::map(self.uploader.workers(), Vec::from_iter(folders), sweep)?;
        let look = |(name, size): (String, Option<u64>)| {
            let found = place.stat(&self.path_of(&name))?;
            Ok(found.filter(|found| size.is_none() || found.size == size).map(|_| (name, size)))
        };
        let remove = workers::map(self.uploader.workers(), Vec::from_iter(remove), look)?;
        record.unfinished = Unfinished { remove: remove.into_iter().flatten().collect(), replace };
        let replaced: Vec<String> = record.replaced().map(|name| self.path_of(name)).collect();
        self.finish(&mut record).context("settling the commit of an earlier run")?;
        if record::may_set_aside(place) {
            for path in replaced.iter().chain([&self.path_of(NAME)]) {
                place.remove(&path::set_aside(path))?;
            }
        }
        Ok(Some(record))
    }

    /// Goes on after a signal, since it is short and leaves the directory right for other programs too.
    pub fn finish(&self, record: &mut Record) -> Result<()> {
        let (place, workers) = (self.place(), self.uploader.workers());
        let Unfinished { remove, replace } = &record.unfinished;
        workers::map_to_the_end(workers, replace.iter().collect(), |(name, hidden)| {
            self.claim.check()?;
            put_in_place(place, &self.path_of(hidden), &self.path_of(name))
        })?;
        let (paths, mut singly) = (Vec::from_iter(remove.keys().map(|name| self.path_of(name))), Vec::new());
        for batch in paths.chunks(REMOVED_TOGETHER) {
            self.claim.check()?;
            if batch.len() == 1 || place.store.remove_together(batch).is_err() {
                singly.extend(batch);
            }
        }
        workers::map_to_the_end(workers, singly, |path: &String| {
            self.claim.check()?;
            place.remove(path)
        })?;
        place.store.sync()?;
        record.unfinished = Unfinished::default();
        self.save(record)
    }

    /// Returns once the record is durable.
    pub fn save(&self, record: &Record) -> Result<()> {
        self.claim.check()?;
        // A killed run may have left a record half written, where no other file is staged.
        self.uploader.sweep(&self.path);
        if record.says_nothing() {
            self.place().remove(&self.path_of(NAME))?;
        } else {
            let file =
                NewFile { mode: self.mode, mtime: self.mtime, ..self.uploader.bookkeeping(&self.path, NAME) };
            self.place().put(&file, &record.to_bytes()?, Publish::Overwrite)?;
        }
        self.place().store.sync()
    }
}

/// Does nothing if `hidden` is not there: it has taken the name already, or was never made.
fn put_in_place(place: &Place, hidden: &str, path: &str) -> Result<()> {
    let store = &place.store;
    let outcome = retry(|| {
        if place.capabilities().rename {
            store.rename(hidden, path, Publish::Overwrite).map(drop)
        } else {
            store.copy(hidden, path).and_then(|()| store.remove(hidden))
        }
    });
    match outcome {
        Err(error) if !error.is_temporary() && place.stat(hidden)?.is_none() => Ok(()),
        other => other.with_context(|| place.show(path)),
    }
}
