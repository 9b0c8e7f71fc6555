//! The commit record: a directory's hidden account of its files, and of a commit that is under way there.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use cdm_base::retry::retry;
use cdm_base::{Context, Result, fail};
use cdm_files::{path, temporary};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Place;

/// Hive, Spark and pyarrow skip such a name.
pub const NAME: &str = ".cdm-commit";
/// Where a commit of several directories says that it has happened.
pub(super) const DECISION: &str = ".cdm-tmp-decision";
const VERSION: u32 = 1;
/// How many of the files that commits have removed a record remembers.
const MOST_REMOVED: usize = 20_000;
pub const MAX_BYTES: u64 = 256 << 20;

pub fn is_record(file: &str) -> bool {
    path::split(file).1 == NAME
}

/// Names are below its directory. A file that it names may have been moved or deleted since.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// The last commit here.
    pub(super) commit: String,
    #[serde(default)]
    pub tables: Vec<Described>,
    /// Files that a failed commit may have overwritten, and of which it could keep no copy.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) damaged: BTreeSet<String>,
    /// Digests of the names that commits have removed, oldest first. By these a copy knows its outdated parts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    removed: Vec<String>,
    #[serde(default, skip_serializing_if = "Unfinished::is_empty")]
    pub(super) unfinished: Unfinished,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) next: Option<Box<Next>>,
}

/// Files that are read alike.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Described {
    /// What a schema sidecar would hold.
    pub description: serde_json::Value,
    pub writes: Vec<Written>,
}

/// Files that one run wrote from one selection.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub commit: String,
    pub run: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<String>,
    pub records: u64,
    pub files: Vec<String>,
}

/// What the directory needs to be as `tables` says. Readers act as if it were done, and the next write does
/// it. Before the commit point that undoes the commit, and after it completes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Unfinished {
    /// With their sizes, so that a file which another program has put there since is spared.
    #[serde(default)]
    pub remove: BTreeMap<String, Option<u64>>,
    /// For each name, the hidden file that is to take it, if that is there.
    #[serde(default)]
    pub replace: BTreeMap<String, String>,
}

impl Unfinished {
    pub fn is_empty(&self) -> bool {
        self.remove.is_empty() && self.replace.is_empty()
    }
}

/// In a commit of several directories: the record that holds once its decision is there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Next {
    /// How many directories further up the decision is.
    pub levels_up: usize,
    pub record: Record,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Decision {
    pub commit: String,
    /// Below the decision's own.
    pub directories: Vec<String>,
}

impl Decision {
    pub fn load(place: &Place, directory: &str) -> Result<Option<Self>> {
        let path = format!("{directory}{DECISION}");
        let content = read(place, &path)?;
        content.map(|content| serde_json::from_slice(&content)).transpose().with_context(|| place.show(&path))
    }
}

impl Default for Record {
    fn default() -> Self {
        let (commit, tables, damaged, removed, unfinished) = Default::default();
        Self { version: VERSION, commit, tables, damaged, removed, unfinished, next: None }
    }
}

impl Record {
    /// The record that holds now, if there is one.
    pub fn load(place: &Place, directory: &str) -> Result<Option<Self>> {
        Self::load_as_saved(place, directory)?.map(|record| record.decide(place, directory)).transpose()
    }

    pub(super) fn load_as_saved(place: &Place, directory: &str) -> Result<Option<Self>> {
        let path = format!("{directory}{NAME}");
        let mut content = read(place, &path)?;
        if content.is_none() && may_set_aside(place) {
            content = read(place, &path::set_aside(&path))?;
        }
        content.map(|content| Self::parse(&content)).transpose().with_context(|| place.show(&path))
    }

    pub(super) fn decide(mut self, place: &Place, directory: &str) -> Result<Self> {
        let Some(next) = self.next.take() else { return Ok(self) };
        let above = (0..next.levels_up).fold(directory.to_string(), |directory, _| parent(&directory));
        if Decision::load(place, &above)?.is_some_and(|decision| decision.commit == next.record.commit) {
            return Ok(next.record);
        }
        // The decision goes only after every record is final, which this one may have become meanwhile.
        let now = Self::load_as_saved(place, directory)?;
        Ok(now.filter(|now| now.commit == next.record.commit && now.next.is_none()).unwrap_or(self))
    }

    pub fn parse(content: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        const DAMAGED: &str = "not a commit record; without it, the files are read as any others are";
        let Versioned { version } = serde_json::from_slice(content).context(DAMAGED)?;
        if version > VERSION.into() {
            fail!("the commit record has version {version}, and this cdm reads up to {VERSION}; upgrade cdm");
        }
        let record: Self = serde_json::from_slice(content).context(DAMAGED)?;
        if !record.stays_inside() {
            fail!("the commit record names a file outside its directory");
        }
        Ok(record)
    }

    fn stays_inside(&self) -> bool {
        let Unfinished { remove, replace } = &self.unfinished;
        let is_held_beside = |(name, hidden): (&String, &String)| {
            path::split(name).0 == path::split(hidden).0 && temporary::is_temporary(path::split(hidden).1)
        };
        remove.keys().chain(replace.keys()).chain(replace.values()).all(|name| path::check(name).is_ok())
            && replace.iter().all(is_held_beside)
            && self
                .next
                .as_ref()
                .is_none_or(|next| next.levels_up < path::MAX_BYTES && next.record.stays_inside())
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok((serde_json::to_string(self)? + "\n").into())
    }

    /// Each file, with the position of its table.
    pub fn files(&self) -> impl Iterator<Item = (&str, usize, &Written)> {
        self.tables.iter().enumerate().flat_map(|(table, described)| {
            let writes = described.writes.iter();
            writes.flat_map(move |write| write.files.iter().map(move |name| (name.as_str(), table, write)))
        })
    }

    /// Whether a file of this name and size is one that an unfinished commit has yet to remove.
    pub fn hides(&self, name: &str, size: Option<u64>) -> bool {
        self.unfinished.remove.get(name).is_some_and(|doomed| doomed.is_none() || *doomed == size)
    }

    /// The names that an unfinished commit has yet to give to other files.
    pub fn replaced(&self) -> impl Iterator<Item = &str> {
        self.unfinished.replace.keys().map(String::as_str)
    }

    pub(super) fn says_nothing(&self) -> bool {
        self.tables.is_empty() && self.damaged.is_empty() && self.unfinished.is_empty() && self.next.is_none()
    }

    pub(super) fn forget(&mut self, is_gone: impl Fn(&str) -> bool) {
        for described in &mut self.tables {
            described.writes.iter_mut().for_each(|write| write.files.retain(|name| !is_gone(name)));
            described.writes.retain(|write| !write.files.is_empty());
        }
        self.tables.retain(|described| !described.writes.is_empty());
        self.damaged.retain(|name| !is_gone(name));
    }

    /// Adds to the files that commits have removed, and takes out the names that are in use again.
    pub(super) fn note_removed<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        self.removed.extend(names.map(digest));
        if self.removed.is_empty() {
            return;
        }
        let mut known: HashSet<String> = self.files().map(|(name, ..)| digest(name)).collect();
        self.removed.retain(|name| known.insert(name.clone()));
        self.removed.drain(..self.removed.len().saturating_sub(MOST_REMOVED));
    }

    pub(crate) fn has_removed_files(&self) -> bool {
        !self.removed.is_empty()
    }

    /// The files in the record of an earlier copy that commits here have since removed.
    pub(crate) fn removed_from<'a>(&self, copy: &'a Self) -> Vec<&'a str> {
        let removed: HashSet<&String> = self.removed.iter().collect();
        copy.files().map(|(name, ..)| name).filter(|name| removed.contains(&digest(name))).collect()
    }

    /// Takes in the record that came with copied files. `overwrites` says which of the two is right about
    /// a name that both have.
    pub(super) fn merge(&mut self, mut copied: Self, overwrites: bool) {
        let names = |record: &Self| record.files().map(|(name, ..)| name.to_string()).collect::<HashSet<_>>();
        if overwrites {
            let names = names(&copied);
            self.forget(|name| names.contains(name));
            self.removed = std::mem::take(&mut copied.removed);
        } else {
            let names = names(self);
            copied.forget(|name| names.contains(name));
        }
        self.tables.extend(copied.tables);
        self.damaged.extend(copied.damaged);
        self.commit = copied.commit;
    }
}

/// A name may hold the value of a partition, which should go when the partition does.
fn digest(name: &str) -> String {
    format!("{:016x}", xxh3_64(name.as_bytes()))
}

/// Whether the store may be a server that renames only onto names that are free.
pub(super) fn may_set_aside(place: &Place) -> bool {
    place.capabilities().rename && !place.location.is_local()
}

/// An account that may use a file may lack the right to read its directory.
fn read(place: &Place, path: &str) -> Result<Option<Vec<u8>>> {
    if place.capabilities().flat {
        match retry(|| place.store.fetch(path)) {
            Err(error) if !error.is_temporary() => {}
            fetched => return fetched.with_context(|| place.show(path)),
        }
    }
    match place.stat(path) {
        Ok(Some(_)) => place.read_start(path, MAX_BYTES),
        Err(error) if error.is_temporary() => Err(error),
        Ok(None) | Err(_) => Ok(None),
    }
}

fn parent(directory: &str) -> String {
    match path::split(directory.trim_end_matches('/')) {
        _ if directory == "/" => directory.into(),
        (_, "" | "." | "..") => format!("{directory}../"),
        (parent, _) => parent.into(),
    }
}
