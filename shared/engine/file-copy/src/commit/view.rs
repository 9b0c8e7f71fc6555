//! What a reader makes of the commit records that cover its files.
//!
//! A listing counts only if the records were the same before and after it. Then it shows the files of one
//! commit, and a later change to any of them fails the read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use cdm_base::workers::lock;
use cdm_base::{Error, Kind, Result, fail, workers};
use cdm_files::{Entry, path};

use super::record::{self, Record};
use crate::Place;
use crate::parts::{PartName, above_partitions, up_through_partitions};

/// A store, and a path on it.
type Key = (usize, String);

fn key(place: &Place, path: &str) -> Key {
    (Arc::as_ptr(&place.store).cast::<()>().addr(), path.into())
}

#[derive(Default)]
pub(crate) struct Commits {
    watched: BTreeMap<Key, Watched>,
    /// The directories that the last listing suggests may have a record.
    noticed: Mutex<HashMap<Key, Place>>,
    /// What the records say of each file that they name.
    named: HashMap<Key, Named>,
    /// The files that an unfinished commit replaces.
    unsettled: Vec<Key>,
    /// The files whose content is under a hidden name.
    moved: Mutex<HashMap<Key, String>>,
    /// The files that were read, of those whose store would not show every change.
    relied_on: Mutex<HashSet<Key>>,
}

struct Watched {
    place: Place,
    /// An error means that another file has the record's name. That matters only if the files are parsed.
    record: Result<Option<Record>>,
}

impl Watched {
    fn load(place: &Place, directory: &str) -> Result<Self> {
        match Record::load(place, directory) {
            Err(error) if error.is_temporary() => Err(error),
            record => Ok(Self { place: place.clone(), record }),
        }
    }

    fn record(&self) -> Option<&Record> {
        self.record.as_ref().ok()?.as_ref()
    }
}

#[derive(Default)]
struct Named {
    description: Option<(Arc<serde_json::Value>, String)>,
    is_damaged: bool,
    doomed_size: Option<Option<u64>>,
    hidden: Option<String>,
}

/// What to do with a listed file.
#[derive(PartialEq, Eq)]
pub(crate) enum Listed {
    Keep,
    /// It is no part of the last commit.
    Hide,
    /// It comes from [`Commits::replaced`].
    Replaced,
}

impl Commits {
    /// Reads the records that cover the sources' own directories.
    pub fn new<'a>(sources: impl Iterator<Item = (&'a Place, &'a str)>, workers: usize) -> Result<Self> {
        let mut commits = Self::default();
        let mut wanted = BTreeMap::new();
        for (place, directory) in sources.filter(|(place, _)| place.capabilities().list) {
            wanted.extend(
                up_through_partitions(directory).map(|directory| (key(place, directory), place.clone())),
            );
        }
        commits.watched = load_all(wanted, workers)?;
        commits.index();
        Ok(commits)
    }

    /// Every file of a listing passes through here, whether or not it is chosen.
    pub fn list(&self, place: &Place, directory: &str, entry: &Entry) -> Listed {
        if !place.capabilities().list {
            return Listed::Keep;
        }
        let (folder, name) = path::split(&entry.name);
        let is_record = name == record::NAME;
        if is_record || PartName::parse(name).is_some() {
            // The listing may have passed the place of the record just before a first commit made it.
            let folder = format!("{directory}{folder}");
            let home = if is_record { &folder } else { above_partitions(&folder) };
            lock(&self.noticed).entry(key(place, home)).or_insert_with(|| place.clone());
        }
        if self.named.is_empty() {
            return Listed::Keep;
        }
        match self.named.get(&key(place, &format!("{directory}{}", entry.name))) {
            Some(Named { hidden: Some(_), .. }) => Listed::Replaced,
            Some(Named { doomed_size: Some(size), .. }) if size.is_none() || *size == entry.size => {
                Listed::Hide
            }
            _ => Listed::Keep,
        }
    }

    /// The files below a directory whose names an unfinished commit has yet to settle.
    pub fn replaced(&self, place: &Place, directory: &str) -> Result<Vec<Entry>> {
        let (store, mut entries) = (key(place, "").0, Vec::new());
        for (own, path) in self.unsettled.iter().filter(|(own, _)| *own == store) {
            if let Some(name) = path.strip_prefix(directory) {
                let entry = self.find_replaced(place, &(*own, path.clone()))?;
                entries.extend(entry.map(|entry| Entry { name: name.into(), ..entry }));
            }
        }
        Ok(entries)
    }

    /// For a file that was asked for by name, and is as `found` says: what to read in its place, if anything.
    pub fn resolve(&self, place: &Place, directory: &str, found: Entry) -> Result<Option<Entry>> {
        Ok(match self.list(place, directory, &found) {
            Listed::Keep => Some(found),
            Listed::Hide => None,
            Listed::Replaced => {
                let entry = self.find_replaced(place, &key(place, &format!("{directory}{}", found.name)))?;
                entry.map(|entry| Entry { name: found.name, ..entry })
            }
        })
    }

    fn find_replaced(&self, place: &Place, file: &Key) -> Result<Option<Entry>> {
        let Some(hidden) = self.named.get(file).and_then(|named| named.hidden.as_ref()) else {
            return Ok(None);
        };
        let first = place.stat(&file.1)?;
        match place.stat(hidden)? {
            Some(entry) => {
                lock(&self.moved).insert(file.clone(), hidden.clone());
                Ok(Some(entry))
            }
            // A hidden file that is not there yet is made before the name changes, and one that is there no
            // more has changed it.
            None if place.stat(&file.1)? != first => Err(disturbed(place, path::split(&file.1).0)),
            None => Ok(first),
        }
    }

    /// Whether no record has a commit under way.
    pub fn is_settled(&self) -> bool {
        self.watched.values().filter_map(Watched::record).all(|record| record.unfinished.is_empty())
    }

    /// Reads the records again. Returns whether the listing since the last reading of them counts.
    /// Sources that were only named files have no listing that a first commit could have got into.
    pub fn confirm(&mut self, has_listed: bool, workers: usize) -> Result<bool> {
        let mut wanted: BTreeMap<Key, Place> = lock(&self.noticed).drain().collect();
        let known = self.watched.iter().filter(|(_, watched)| has_listed || watched.record().is_some());
        wanted.extend(known.map(|(key, watched)| (key.clone(), watched.place.clone())));
        let mut is_same = true;
        for (key, now) in load_all(wanted, workers)? {
            is_same &= self.watched.get(&key).and_then(Watched::record) == now.record();
            self.watched.insert(key, now);
        }
        if !is_same {
            self.index();
        }
        Ok(is_same)
    }

    fn index(&mut self) {
        self.named.clear();
        self.unsettled.clear();
        lock(&self.moved).clear();
        // An inner directory sorts after an outer one, and its record wins.
        for ((store, directory), watched) in &self.watched {
            let Some(record) = watched.record() else { continue };
            let key = |name: &str| (*store, format!("{directory}{name}"));
            let descriptions: Vec<_> =
                record.tables.iter().map(|table| Arc::new(table.description.clone())).collect();
            for (name, table, write) in record.files() {
                self.named.entry(key(name)).or_default().description =
                    Some((descriptions[table].clone(), write.commit.clone()));
            }
            for name in &record.damaged {
                self.named.entry(key(name)).or_default().is_damaged = true;
            }
            for (name, size) in &record.unfinished.remove {
                self.named.entry(key(name)).or_default().doomed_size = Some(*size);
            }
            for (name, hidden) in &record.unfinished.replace {
                self.unsettled.push(key(name));
                self.named.entry(key(name)).or_default().hidden = Some(key(hidden).1);
            }
        }
    }

    /// Where a file's content is.
    pub fn content_path(&self, place: &Place, path: String) -> String {
        lock(&self.moved).get(&key(place, &path)).cloned().unwrap_or(path)
    }

    /// Notes that a file is going to be read.
    pub fn rely_on(&self, place: &Place, path: &str, entry: &Entry, is_tracked: bool) -> Result<()> {
        let key = key(place, path);
        let Some(named) = self.named.get(&key) else { return Ok(()) };
        if named.is_damaged {
            fail!(
                "{}: a commit failed while it was overwriting this; write it again with --mode replace",
                place.show(path)
            );
        }
        if is_tracked && named.hidden.is_some() {
            return Err(Error::temporary(format!(
                "{}: a commit has not finished with it, so it cannot be tracked; the next write there finishes that",
                place.show(path)
            )));
        }
        if entry.version.is_none() {
            lock(&self.relied_on).insert(key);
        }
        Ok(())
    }

    pub fn description(&self, place: &Place, path: &str) -> Result<Option<Arc<serde_json::Value>>> {
        for directory in up_through_partitions(path::split(path).0) {
            if let Some(Watched { record: Err(error), .. }) = self.watched.get(&key(place, directory)) {
                return Err(error.clone());
            }
        }
        Ok(self.named.get(&key(place, path)).and_then(|named| Some(named.description.as_ref()?.0.clone())))
    }

    /// At the end of a read: fails if a commit has replaced a file that was read, whose time may not show it.
    pub fn check(&self, workers: usize) -> Result<()> {
        let relied_on = lock(&self.relied_on);
        if relied_on.is_empty() {
            return Ok(());
        }
        let known = self.watched.iter().filter(|(_, watched)| watched.record().is_some());
        let wanted = known.map(|(key, watched)| (key.clone(), watched.place.clone())).collect();
        let mut now = Self { watched: load_all(wanted, workers)?, ..Self::default() };
        now.index();
        let commit =
            |commits: &Self, key: &Key| Some(commits.named.get(key)?.description.as_ref()?.1.clone());
        let Some(changed) = relied_on.iter().find(|key| commit(self, key) != commit(&now, key)) else {
            return Ok(());
        };
        match self.watched.iter().find(|(key, _)| key.0 == changed.0) {
            Some((_, watched)) => Err(disturbed(&watched.place, path::split(&changed.1).0)),
            None => Ok(()),
        }
    }

    /// Makes a temporary failure of one that a commit may have caused.
    pub fn explain(&self, error: Error) -> Error {
        if *error.kind() != Kind::Failed || cdm_base::interrupt::requested().is_some() {
            return error;
        }
        for ((_, directory), watched) in &self.watched {
            let is_moving = watched.record().is_some_and(|record| record.replaced().next().is_some());
            let now = Record::load(&watched.place, directory);
            if is_moving || now.is_ok_and(|now| now.as_ref() != watched.record()) {
                return disturbed(&watched.place, directory).with_detail(error.to_string());
            }
        }
        error
    }
}

fn load_all(wanted: BTreeMap<Key, Place>, workers: usize) -> Result<BTreeMap<Key, Watched>> {
    let load = |(key, place): (Key, Place)| Watched::load(&place, &key.1).map(|watched| (key, watched));
    Ok(workers::map(workers, Vec::from_iter(wanted), load)?.into_iter().collect())
}

pub fn disturbed(place: &Place, directory: &str) -> Error {
    Error::temporary(format!(
        "another run committed to {} while it was being read; read it again",
        place.show(directory)
    ))
}
