//! Keeps a run from overwriting the only copy of an earlier delivery, whose source files `cdm-mark` has removed.
//!
//! A writer cannot see the stage after it, so it goes by notes of the job's earlier runs. A file of records mixes
//! its sources, so it may be overwritten only by a run that has all of them again, as after a failure. A copied
//! file can be compared with its source, and is guarded once `cdm-mark` has deleted sources for its target.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cdm_base::{Context, Error, Result};
use cdm_stream::Receipt;
use xxhash_rust::xxh3::xxh3_64;

use super::file;
use super::tracked::{KEPT_FOR, digest, directory, usable_directory};

/// The extension of a kind of note, and how long one lasts.
#[derive(Clone, Copy)]
struct Kind(&'static str, Duration);

/// The digests of the files that went into a target.
const SOURCES: Kind = Kind("sources", KEPT_FOR);
/// It outlasts the pause of a yearly job. A target with a date in its name leaves one each day.
const DELETED: Kind = Kind("deleted", Duration::from_secs(400 * 24 * 3600));

impl Kind {
    fn read(self, name: &str) -> Option<String> {
        fs::read_to_string(directory()?.join(name).with_extension(self.0)).ok()
    }

    fn save(self, name: &str, files: &HashSet<u64>) -> Result<()> {
        let Some(directory) = usable_directory() else { return Ok(()) };
        self.remove_old(&directory);
        let note = directory.join(name).with_extension(self.0);
        file::replace(&note, |out| files.iter().try_for_each(|file| Ok(writeln!(out, "{file}")?)))
            .context(note.display())
    }

    fn remove_old(self, directory: &Path) {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let age =
                entry.metadata().and_then(|note| note.modified()).ok().and_then(|time| time.elapsed().ok());
            if age > Some(self.1) && entry.path().extension().is_some_and(|end| end == self.0) {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

pub fn only_copy_refusal(file: &str) -> Error {
    Error::failed(format!(
        "refusing to replace {file}: it may hold the only copy of an earlier delivery, whose files \
         cdm-mark has removed; use --mode append, or --mode replace if each delivery is a full snapshot"
    ))
}

/// Comes just before the commit. `files` are digests, and `overwritten` is a file of the target with other content.
pub fn check_overwrite(
    target: &str,
    receipt: &Receipt,
    files: &HashSet<u64>,
    overwritten: Option<&str>,
) -> Result<()> {
    let name = digest(&format!("{target}\0{}", receipt.target), receipt);
    let is_among = |line: &str| line.parse().is_ok_and(|file: u64| files.contains(&file));
    if let Some(overwritten) = overwritten
        && !SOURCES.read(&name).is_some_and(|note| !note.is_empty() && note.lines().all(is_among))
    {
        return Err(only_copy_refusal(overwritten));
    }
    SOURCES.save(&name, files)
}

/// For `cdm-mark`, before it deletes.
pub fn note_only_copies(target: &str) -> Result<()> {
    DELETED.save(&name_of(target), &HashSet::new())
}

pub fn holds_only_copies(target: &str) -> bool {
    DELETED.read(&name_of(target)).is_some()
}

/// `target` is as a receipt has it.
fn name_of(target: &str) -> String {
    let local = std::path::absolute(target).ok().filter(|_| !target.contains("://"));
    let whole = local.unwrap_or_else(|| PathBuf::from(target));
    format!("{:016x}", xxh3_64(whole.to_string_lossy().trim_end_matches('/').as_bytes()))
}
