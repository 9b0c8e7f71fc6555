//! Which parts of an earlier copy of an export go, because commits at its source have removed them.
//!
//! A part that has a successor goes. One whose partition is gone may hold rows that have moved to another,
//! or history that the copy is meant to keep.

use std::collections::{HashMap, HashSet};

use cdm_base::{Mode, ReplaceScope, Result, fail, workers};
use cdm_files::{EntryKind, path};

use super::deliver::Copier;
use crate::commit::record::{self, Record};
use crate::md5;
use crate::parts::{PartName, split_folder};

/// How the names of columns end that count time in small numbers.
const TIME_COLUMNS: [&str; 8] = ["year", "quarter", "month", "week", "day", "date", "hour", "dt"];

/// A folder's values that are times, each after its length, so that 9 sorts before 10.
type Period<'a> = Vec<(usize, &'a str)>;

/// Where the source has the parts of one prefix now.
#[derive(Default)]
struct Series<'a> {
    folders: HashSet<&'a str>,
    layouts: HashSet<Vec<&'a str>>,
    earliest: Option<Period<'a>>,
}

/// The paths and sizes of the files in `directory` that go, with their sidecars. `earlier` is its record, and
/// `record` the source's.
pub(super) fn outdated(
    copier: &Copier,
    directory: &str,
    record: &Record,
    earlier: &Record,
) -> Result<Vec<(String, Option<u64>)>> {
    if copier.mode == Mode::Append {
        return Ok(Vec::new());
    }
    let (place, current) = (copier.uploader.place(), series_of(record));
    let real = place.real_directory(directory);
    let history: HashSet<&str> = earlier.removed_from(earlier).into_iter().collect();
    let look = |name: &str| {
        let (path, (folder, file)) = (format!("{directory}{name}"), path::split(name));
        let Some(part) = PartName::parse(file).filter(|_| path::check(name).is_ok()) else {
            return Ok(Vec::new());
        };
        let is_in_doubt = match (current.get(part.prefix), copier.scope) {
            (_, Some(ReplaceScope::All)) => false,
            (Some(series), _) if series.folders.contains(folder) => false,
            // A new layout has the rows that the source still had, and not those that only the copy has kept.
            (Some(series), _) if series.has_left_layout(folder) && !history.contains(name) => false,
            (Some(series), None) if series.has_left_layout(folder) => true,
            (Some(series), None) if !series.has_moved_past(folder) => true,
            _ => return Ok(Vec::new()),
        };
        let is_inside = place.real_directory(path::split(&path).0).starts_with(&real);
        if !is_inside || copier.has_claimed(&path[copier.root.len()..]) {
            return Ok(Vec::new());
        }
        let Some(found) = place.stat(&path)?.filter(|found| found.kind == EntryKind::File) else {
            return Ok(Vec::new());
        };
        if copier.mode == Mode::Fail {
            fail!(
                "{} would stay beside the parts that have replaced it at the source; --mode replace removes it",
                place.show(&path)
            );
        }
        if is_in_doubt {
            let folder = place.show(path::split(&path).0);
            cdm_stage::messages::hide_folders(&folder);
            fail!(
                "{folder} would stay, though a replace has removed that partition at the source. If it is outdated, \
                 give --replace-scope all; if this copy is its archive, give --replace-scope partitions"
            );
        }
        let sidecar = format!("{path}{}", md5::SUFFIX);
        let sidecar = place.stat(&sidecar)?.map(|found| (sidecar, found.size));
        Ok([(path, found.size)].into_iter().chain(sidecar).collect())
    };
    let mut names = record.removed_from(earlier);
    if !copier.has_only_copies {
        names.extend(left_over(record, earlier));
    }
    names.sort_unstable();
    names.dedup();
    Ok(workers::map(copier.uploader.workers(), names, look)?.concat())
}

/// A part's folder and prefix.
fn series_key(name: &str) -> Option<(&str, &str)> {
    let (folder, file) = path::split(name);
    Some((folder, PartName::parse(file)?.prefix))
}

fn commits_by_name(record: &Record) -> HashMap<&str, &str> {
    record.files().map(|(name, _, write)| (name, write.commit.as_str())).collect()
}

/// The rest of each write whose first parts the source overwrites. A source that was made anew, or a backup
/// that is put back, does not know of them.
fn left_over<'a>(record: &Record, earlier: &'a Record) -> Vec<&'a str> {
    let current = commits_by_name(record);
    let old = || earlier.files().map(|(name, _, write)| (name, write.commit.as_str()));
    let overwritten: HashSet<_> = old()
        .filter(|(name, commit)| current.get(name).is_some_and(|new| new != commit))
        .map(|(name, commit)| (commit, series_key(name)))
        .collect();
    old()
        .filter(|&(name, commit)| {
            !current.contains_key(name) && overwritten.contains(&(commit, series_key(name)))
        })
        .map(|(name, _)| name)
        .collect()
}

/// What tells whether a part has come, besides the names that the run has claimed.
#[derive(Default)]
pub(super) struct Arrivals {
    /// Other runs bring the rest of the files.
    pub is_shard: bool,
    /// The reader has left out the files that the target has.
    pub is_subset: bool,
    rejected: HashSet<String>,
}

impl Arrivals {
    pub fn note_rejected(&mut self, name: &str) {
        if series_key(name).is_some() {
            self.rejected.insert(name.into());
        }
    }
}

/// Fails unless the target has the parts that take the place of the `outdated` ones. A stream may bring a
/// record without them, after a filter, a limit or a reject.
pub(super) fn check_successors(
    copier: &Copier,
    directory: &str,
    record: &Record,
    earlier: &Record,
    outdated: &[(String, Option<u64>)],
    arrivals: &Arrivals,
) -> Result<()> {
    if outdated.is_empty() || arrivals.is_shard || copier.scope == Some(ReplaceScope::All) {
        return Ok(());
    }
    let (place, old) = (copier.uploader.place(), commits_by_name(earlier));
    let going: HashSet<_> =
        outdated.iter().filter_map(|(path, _)| series_key(&path[directory.len()..])).collect();
    let current: HashSet<_> = record.files().filter_map(|(name, ..)| series_key(name)).collect();
    let laid_out_anew: HashSet<&str> = going.difference(&current).map(|(_, prefix)| *prefix).collect();
    let is_successor = |name: &str| {
        series_key(name).is_some_and(|key| going.contains(&key) || laid_out_anew.contains(key.1))
    };
    let recorded_at = place.stat(&format!("{directory}{}", record::NAME))?.and_then(|found| found.mtime);
    let look = |(name, commit): (&str, &str)| {
        let path = format!("{directory}{name}");
        let below_root = &path[copier.root.len()..];
        let has_come = if arrivals.rejected.contains(below_root) {
            false
        } else if copier.has_claimed(below_root) {
            true
        } else {
            // An earlier run may have brought it. An old part of that name is no younger than its record.
            let may_be_old = !arrivals.is_subset && old.get(name).is_some_and(|old| *old != commit);
            place.stat(&path)?.is_some_and(|found| !may_be_old || found.mtime > recorded_at)
        };
        if !has_come {
            let shown = place.show(&path);
            cdm_stage::messages::hide_folders(&shown);
            fail!(
                "{shown} has not been copied, so the old parts that it replaces must stay; copy all of the export. \
                 To remove them all the same, give --replace-scope all"
            );
        }
        Ok(())
    };
    let successors = record.files().filter(|(name, ..)| is_successor(name));
    let successors: Vec<_> = successors.map(|(name, _, write)| (name, write.commit.as_str())).collect();
    workers::map(copier.uploader.workers(), successors, look).map(drop)
}

/// The same without the claim, so that a refusal comes before the files that follow the record.
pub(super) fn foresee(
    copier: &Copier,
    directory: &str,
    record: &Record,
) -> Result<Vec<(String, Option<u64>)>> {
    if !record.has_removed_files() && !copier.is_dry_run {
        return Ok(Vec::new());
    }
    match Record::load(copier.uploader.place(), directory) {
        Ok(Some(earlier)) => outdated(copier, directory, record, &earlier),
        Err(error) if error.is_temporary() => Err(error),
        Ok(None) | Err(_) => Ok(Vec::new()),
    }
}

/// By prefix.
fn series_of(record: &Record) -> HashMap<&str, Series<'_>> {
    let mut all: HashMap<&str, Series<'_>> = HashMap::new();
    for (folder, file) in record.files().map(|(name, ..)| path::split(name)) {
        let Some(part) = PartName::parse(file) else { continue };
        let series = all.entry(part.prefix).or_default();
        series.folders.insert(folder);
        series.layouts.insert(columns(folder));
        series.earliest = series.earliest.take().into_iter().chain([period(folder)]).min();
    }
    all
}

impl Series<'_> {
    fn has_left_layout(&self, folder: &str) -> bool {
        !self.layouts.contains(&columns(folder))
    }

    /// As when the source keeps only the last days.
    fn has_moved_past(&self, folder: &str) -> bool {
        let own = period(folder);
        !own.is_empty() && self.earliest.as_ref().is_some_and(|earliest| own < *earliest)
    }
}

fn columns(folder: &str) -> Vec<&str> {
    folder.split('/').filter_map(|level| Some(split_folder(level)?.0)).collect()
}

fn period(folder: &str) -> Period<'_> {
    let is_time = |(column, value): &(&str, &str)| {
        let (digits, column) = (value.bytes().take_while(u8::is_ascii_digit).count(), column.to_lowercase());
        let starts_with_year = digits >= 4 && value.len() >= 6 && value.starts_with("20");
        starts_with_year || digits > 0 && TIME_COLUMNS.iter().any(|word| column.ends_with(word))
    };
    folder
        .split('/')
        .filter_map(split_folder)
        .filter(is_time)
        .map(|(_, value)| (value.len(), value))
        .collect()
}
