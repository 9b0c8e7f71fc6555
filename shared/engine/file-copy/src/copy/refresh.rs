//! Which parts of an earlier copy of an export go, because commits at its source have removed them.
//!
//! A part that has a successor goes. One whose partition is gone may hold rows that have moved to another,
//! or history that the copy is meant to keep.

use std::collections::{HashMap, HashSet};

use cdm_base::{Mode, ReplaceScope, Result, fail, workers};
use cdm_files::{EntryKind, path};

use super::deliver::Copier;
use crate::commit::record::Record;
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
    let look = |name: &str| {
        let (path, (folder, file)) = (format!("{directory}{name}"), path::split(name));
        let Some(part) = PartName::parse(file).filter(|_| path::check(name).is_ok()) else {
            return Ok(Vec::new());
        };
        let is_in_doubt = match (current.get(part.prefix), copier.scope) {
            (_, Some(ReplaceScope::All)) => false,
            (Some(series), _) if series.has_successor_of(folder) => false,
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
    Ok(workers::map(copier.uploader.workers(), record.removed_from(earlier), look)?.concat())
}

/// The same without the claim, so that a refusal comes before the files that follow the record.
pub(super) fn foresee(
    copier: &Copier,
    directory: &str,
    record: &Record,
) -> Result<Vec<(String, Option<u64>)>> {
    if !record.has_removed_files() {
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
    fn has_successor_of(&self, folder: &str) -> bool {
        self.folders.contains(folder) || !self.layouts.contains(&columns(folder))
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
