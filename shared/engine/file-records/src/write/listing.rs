//! What is at the target, with each folder listed at most once, as its last commit left it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use cdm_base::{Result, fail, workers};
use cdm_file_copy::Uploader;
use cdm_file_copy::commit::record::{self, Record, Written};
use cdm_file_copy::parts::up_through_partitions;
use cdm_files::{Entry, EntryKind, path, temporary};

use crate::layout::{self, PartName};

/// What an object store lists in one reply.
const PAGE: usize = 1000;

/// By name, and by whether it is a folder.
type Entries = BTreeMap<(String, bool), Entry>;

/// Folders and files are given by their paths on the store, which are also the names of its entries.
pub struct Listing {
    uploader: Uploader,
    folders: HashMap<String, Rc<Listed>>,
    records: BTreeMap<String, Option<Rc<Indexed>>>,
    /// Folders that came with the listing of one above them, and have not been asked for yet.
    ahead: HashMap<String, Entries>,
}

#[derive(Default)]
pub struct Listed {
    pub partitions: BTreeSet<String>,
    /// By prefix, with their `.md5` files.
    parts: HashMap<String, Vec<Entry>>,
    pub others: BTreeMap<String, Entry>,
}

impl Listed {
    /// In the order of their names.
    pub fn parts(&self, prefix: &str) -> &[Entry] {
        self.parts.get(prefix).map_or(&[], Vec::as_slice)
    }

    pub fn prefixes(&self) -> impl Iterator<Item = &str> {
        self.parts.keys().map(String::as_str)
    }
}

pub struct Indexed {
    pub record: Record,
    /// For each file, the position of its table and of its write.
    files: HashMap<String, (usize, usize)>,
}

/// What a record says of a file.
pub struct Known {
    /// The record's directory.
    pub directory: String,
    pub table: usize,
    write: usize,
    indexed: Rc<Indexed>,
}

impl Known {
    pub fn description(&self) -> &serde_json::Value {
        &self.indexed.record.tables[self.table].description
    }

    pub fn write(&self) -> &Written {
        &self.indexed.record.tables[self.table].writes[self.write]
    }
}

impl Listing {
    pub fn new(uploader: Uploader) -> Self {
        Self { uploader, folders: HashMap::new(), records: BTreeMap::new(), ahead: HashMap::new() }
    }

    /// Reads the records of these directories, and of those that they are partitions of.
    pub fn open<'a>(&mut self, directories: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let all = directories.into_iter().flat_map(up_through_partitions);
        self.load_records(all.map(String::from).collect())
    }

    fn load_records(&mut self, mut directories: BTreeSet<String>) -> Result<()> {
        directories.retain(|directory| !self.records.contains_key(directory));
        let place = self.uploader.place();
        let load = |directory: String| Ok((Record::load(place, &directory)?, directory));
        for (record, directory) in workers::map(self.uploader.workers(), Vec::from_iter(directories), load)? {
            self.set_record(&directory, record);
        }
        Ok(())
    }

    /// For a record that has been read already.
    pub fn set_record(&mut self, directory: &str, record: Option<Record>) {
        let index = |record: Record| {
            let mut files = HashMap::new();
            for (table, described) in record.tables.iter().enumerate() {
                for (write, written) in described.writes.iter().enumerate() {
                    files.extend(
                        written.files.iter().map(|name| (format!("{directory}{name}"), (table, write))),
                    );
                }
            }
            Rc::new(Indexed { record, files })
        };
        self.records.insert(directory.into(), record.map(index));
    }

    /// The directories whose records have been read.
    pub fn recorded(&self) -> impl Iterator<Item = &str> {
        self.records.iter().filter(|(_, record)| record.is_some()).map(|(directory, _)| directory.as_str())
    }

    pub fn record(&self, directory: &str) -> Option<Rc<Indexed>> {
        self.records.get(directory)?.clone()
    }

    pub fn known(&self, file: &str) -> Option<Known> {
        up_through_partitions(path::split(file).0).find_map(|directory| {
            let indexed = self.record(directory)?;
            let (table, write) = *indexed.files.get(file)?;
            Some(Known { directory: directory.into(), table, write, indexed })
        })
    }

    /// The files that a directory's record names, and that the listings so far show to be gone.
    pub fn missing_files(&self, directory: &str) -> Vec<String> {
        let is_gone = |path: &&String| {
            let (folder, name) = path::split(path);
            if let Some(listed) = self.folders.get(folder) {
                let parts = listed.parts(PartName::parse(name).map_or("", |part| part.prefix));
                let is_part = parts.binary_search_by(|part| part.name.cmp(path)).is_ok();
                return !is_part
                    && !listed.others.contains_key(*path)
                    && layout::datax_prefix(name).is_none();
            }
            let mut steps = up_through_partitions(folder).zip(up_through_partitions(folder).skip(1));
            steps.any(|(inner, outer)| {
                self.folders.get(outer).is_some_and(|listed| !listed.partitions.contains(inner))
            })
        };
        self.record(directory)
            .map_or(Vec::new(), |indexed| indexed.files.keys().filter(is_gone).cloned().collect())
    }

    /// Lists these folders side by side.
    pub fn load(&mut self, folders: impl IntoIterator<Item = String>) -> Result<()> {
        let wanted: BTreeSet<String> =
            folders.into_iter().filter(|folder| !self.folders.contains_key(folder)).collect();
        let (mut listings, mut unlisted) = (Vec::new(), Vec::new());
        for folder in wanted {
            if self.is_small_tree(&folder) {
                self.list_tree(&folder)?;
            }
            match self.ahead.remove(&folder) {
                Some(entries) => listings.push((folder, entries)),
                None => unlisted.push(folder),
            }
        }
        let place = self.uploader.place();
        listings.extend(workers::map(self.uploader.workers(), unlisted, |folder: String| {
            let mut entries = Entries::new();
            place.list(&folder, false, |entry| {
                Ok(_ = entries.insert((entry.name.clone(), entry.kind == EntryKind::Directory), entry))
            })?;
            Ok((folder, entries))
        })?);
        let has_record = |entries: &BTreeMap<_, _>| entries.contains_key(&(record::NAME.to_string(), false));
        let recorded = listings.iter().filter(|(_, entries)| has_record(entries));
        self.load_records(recorded.map(|(folder, _)| folder.clone()).collect())?;
        for (folder, entries) in listings {
            let mut listed = Listed::default();
            for entry in entries.into_values().filter(|entry| !temporary::is_temporary(&entry.name)) {
                let (name, path) = (entry.name.clone(), format!("{folder}{}", entry.name));
                let prefix =
                    PartName::parse(&name).map(|part| part.prefix).or_else(|| layout::datax_prefix(&name));
                match prefix {
                    _ if entry.kind == EntryKind::Directory && layout::split_folder(&name).is_some() => {
                        listed.partitions.insert(path + "/");
                    }
                    _ if self.hides(&path, &entry) => {}
                    Some(prefix) if entry.kind != EntryKind::Directory => {
                        listed.parts.entry(prefix.into()).or_default().push(Entry { name: path, ..entry });
                    }
                    _ => _ = listed.others.insert(path.clone(), Entry { name: path, ..entry }),
                }
            }
            self.folders.insert(folder, listed.into());
        }
        Ok(())
    }

    /// Whether its record says that it has partitions, and that one request can list them all.
    fn is_small_tree(&self, directory: &str) -> bool {
        let Some(indexed) = self.record(directory) else { return false };
        self.uploader.place().capabilities().flat
            && !self.ahead.contains_key(directory)
            && indexed.files.len() < PAGE
            && indexed.files.keys().any(|file| file[directory.len()..].contains('/'))
    }

    /// Lists all depths at once, and gives up if there is more than the record suggests.
    fn list_tree(&mut self, directory: &str) -> Result<()> {
        let mut files = Vec::new();
        let listed = self.uploader.place().list(directory, true, |entry| {
            if files.len() == PAGE || entry.kind != EntryKind::File {
                fail!("its folders are listed one by one");
            }
            files.push(entry);
            Ok(())
        });
        match listed {
            Err(error) if error.is_temporary() => return Err(error),
            Err(_) => return cdm_base::interrupt::check(),
            Ok(_) => {}
        }
        for file in files {
            let (mut folder, (below, name)) = (directory.to_string(), path::split(&file.name));
            for level in below.split_terminator('/') {
                let entry = Entry { name: level.into(), kind: EntryKind::Directory, ..Entry::default() };
                self.ahead.entry(folder.clone()).or_default().insert((level.into(), true), entry);
                folder.extend([level, "/"]);
            }
            let name = name.to_string();
            self.ahead.entry(folder).or_default().insert((name.clone(), false), Entry { name, ..file });
        }
        Ok(())
    }

    fn hides(&self, path: &str, entry: &Entry) -> bool {
        up_through_partitions(path::split(path).0).any(|directory| {
            self.record(directory)
                .is_some_and(|indexed| indexed.record.hides(&path[directory.len()..], entry.size))
        })
    }

    pub fn folder(&mut self, folder: &str) -> Result<Rc<Listed>> {
        self.load([folder.into()])?;
        Ok(self.folders[folder].clone())
    }

    /// Like [`Listing::folder`] for a partition of `directory`, and asks nothing about one that is not there.
    pub fn partition(&mut self, directory: &str, folder: &str) -> Result<Rc<Listed>> {
        let mut listed = self.folder(directory)?;
        for (slash, _) in folder[directory.len()..].match_indices('/') {
            let next = &folder[..=directory.len() + slash];
            if !listed.partitions.contains(next) {
                return Ok(Rc::default());
            }
            listed = self.folder(next)?;
        }
        Ok(listed)
    }

    /// One file. With `lists` it is looked up in its folder's listing, where the store allows one.
    pub fn file(&mut self, path: &str, lists: bool) -> Result<Option<Entry>> {
        let (folder, name) = path::split(path);
        if lists
            && PartName::parse(name).is_none()
            && layout::datax_prefix(name).is_none()
            && !name.contains('=')
        {
            match self.folder(folder) {
                Ok(listed) => return Ok(listed.others.get(path).cloned()),
                Err(error) if error.is_temporary() => return Err(error),
                Err(_) => {}
            }
        }
        let entry = self.uploader.place().stat(path)?.filter(|entry| !self.hides(path, entry));
        Ok(entry.map(|entry| Entry { name: path.into(), ..entry }))
    }

    /// A directory and the partition folders that `enters` lets through, at any depth.
    pub fn walk(
        &mut self,
        directory: &str,
        enters: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Rc<Listed>)>> {
        let (mut found, mut level) = (Vec::new(), vec![directory.to_string()]);
        while !level.is_empty() {
            self.load(level.iter().cloned())?;
            for folder in std::mem::take(&mut level) {
                let listed = self.folders[&folder].clone();
                level.extend(listed.partitions.iter().filter(|child| enters(child)).cloned());
                found.push((folder, listed));
            }
        }
        Ok(found)
    }

    /// The first part with a prefix that `takes` accepts, listing no more folders than it must. The last
    /// partitions come first, since they are usually the newest.
    pub fn find_part(
        &mut self,
        folder: &str,
        prefix: &str,
        enters: &dyn Fn(&str) -> bool,
        takes: &dyn Fn(&Entry) -> bool,
    ) -> Result<Option<Entry>> {
        let listed = self.folder(folder)?;
        if let Some(part) =
            listed.parts(prefix).iter().rfind(|part| !part.name.ends_with(".md5") && takes(part))
        {
            return Ok(Some(part.clone()));
        }
        for child in listed.partitions.iter().rev().filter(|child| enters(child)) {
            if let Some(part) = self.find_part(child, prefix, enters, takes)? {
                return Ok(Some(part));
            }
        }
        Ok(None)
    }
}
