//! `--skip-existing`: what the target already has.

use std::time::Duration;

use cdm_base::Result;
use cdm_files::{Entry, EntryKind, Mtimes, path};
use xxhash_rust::xxh3::xxh3_64;

use super::Chosen;
use super::sorter::{from_nanos, to_nanos};
use super::walk::Walk;
use crate::Place;
use crate::compare::{self, Compare, Original, Verdict};

/// Asking for so few files by name is cheaper than listing a target that may be huge.
const FEW: u64 = 32;

/// For this long, a file whose time may hide a change is compared by content.
const RECENT: Duration = Duration::from_secs(15 * 60);

/// A file of the target, in 32 bytes.
struct Listed {
    name_hash: u64,
    size: u64,
    nanos: i64,
    changed_nanos: i64,
}

pub(super) struct Existing {
    place: Place,
    /// `None` if the target is a single file.
    directory: Option<String>,
    listing: Option<Vec<Listed>>,
}

impl Existing {
    pub fn survey(
        place: &Place,
        candidates: u64,
        workers: usize,
        enters: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Self> {
        let is_directory = candidates > 1 || place.is_directory()?;
        let directory = is_directory.then(|| path::as_directory(&place.location.path));
        let mut listing = None;
        if let Some(directory) =
            directory.as_deref().filter(|_| candidates > FEW && place.capabilities().list)
        {
            let listing = listing.insert(Vec::new());
            Walk { place, directory, workers, at_once: true, enters, notice: &|_| {} }.run(|entry| {
                if let (EntryKind::File, Some(size)) = (entry.kind, entry.size) {
                    let [nanos, changed_nanos] = [entry.mtime, entry.changed]
                        .map(|time| time.and_then(|time| to_nanos(time).try_into().ok()).unwrap_or(i64::MIN));
                    listing.push(Listed {
                        name_hash: xxh3_64(entry.name.as_bytes()),
                        size,
                        nanos,
                        changed_nanos,
                    });
                }
                Ok(())
            })?;
            listing.sort_unstable_by_key(|listed| listed.name_hash);
        }
        Ok(Self { place: place.clone(), directory, listing })
    }

    pub fn mtime_step(&self) -> Duration {
        self.place.capabilities().mtime_step
    }

    pub fn has(&self, file: &mut Chosen, compare: Compare) -> Result<bool> {
        let store = self.place.capabilities();
        let path = match &self.directory {
            Some(directory) => format!("{directory}{}", file.name()),
            None => self.place.location.path.clone(),
        };
        let copy = match self.listing.as_ref().map(|listing| find(listing, file.name())) {
            Some(None) => None,
            // Only a look at the object itself shows the time that was stored with it.
            Some(Some(copy))
                if store.mtimes == Mtimes::Metadata
                    && (compare.mtime || compare.md5)
                    && (!compare.size || copy.size == file.size()) =>
            {
                self.place.stat(&path)?
            }
            Some(copy) => copy,
            None => self.place.stat(&path)?,
        };
        let Some(copy) = copy else { return Ok(false) };
        let (size, mtime, changed) = (file.size(), file.mtime(), file.changed());
        let is_recent =
            changed.or(mtime).is_some_and(|time| time.elapsed().ok().is_none_or(|age| age < RECENT));
        let source =
            Original { size, mtime, changed, may_share_a_second: is_recent && file.may_hide_a_change() };
        match compare.judge(source, &copy, &store) {
            Verdict::Unsure => compare::has_content(&self.place, &path, &copy, &file.md5()?),
            verdict => Ok(verdict == Verdict::Same),
        }
    }
}

fn find(listing: &[Listed], name: &str) -> Option<Entry> {
    let found = listing.binary_search_by_key(&xxh3_64(name.as_bytes()), |listed| listed.name_hash).ok()?;
    let Listed { size, nanos, changed_nanos, .. } = listing[found];
    let [mtime, changed] =
        [nanos, changed_nanos].map(|nanos| from_nanos(nanos.into()).filter(|_| nanos != i64::MIN));
    Some(Entry { size: Some(size), mtime, changed, ..Entry::default() })
}
