//! What a copy leaves to its commit: the files that wait for the stream's end, and commit records.

use std::collections::{BTreeSet, HashSet};
use std::time::SystemTime;

use cdm_base::{Error, Mode, Result, workers};
use cdm_commit::{Prepared, Replaced};
use cdm_files::{Entry, EntryKind, path};
use cdm_stage::commits;

use super::deliver::Copier;
use super::refresh;
use crate::Finished;
use crate::commit::record::Record;
use crate::parts::PartName;

#[derive(Default)]
pub(super) struct Held {
    pub files: Vec<Finished>,
    /// Each with its directory below the root.
    pub records: Vec<(String, Record, Option<SystemTime>)>,
    /// The files that an earlier stage made of records, and how many each holds.
    pub made_of_records: Vec<(String, u64)>,
    /// The files that go because their source has removed them, as messages show them.
    pub outdated: Vec<String>,
    pub arrivals: refresh::Arrivals,
}

impl Held {
    /// Looks at the target under the claim, and gives the commit its work.
    pub fn hand_over(&mut self, copier: &Copier, is_named: bool, prepared: &mut Prepared) -> Result<()> {
        let (root, uploader, overwrites) = (&copier.root, &copier.uploader, copier.overwrites());
        let mut commit = copier.turn.commit();
        if overwrites {
            commit.allow_overwriting();
        }
        if is_named && overwrites && !uploader.has_sidecars_beside() && !copier.is_dry_run {
            commit.enter_if_recorded(root)?;
        } else if !(self.files.is_empty() && self.records.is_empty() || copier.is_dry_run) {
            let inner = self.records.iter().map(|(directory, ..)| copier.path(directory));
            commit.enter(inner.chain([root.clone()]))?;
        }
        let empty = self.made_of_records.iter().filter(|(_, records)| *records == 0);
        let empty: HashSet<&str> = empty.map(|(name, _)| name.as_str()).collect();
        let look = |file: Finished| match uploader.place().stat(&file.path()) {
            Ok(old) => Ok((file, Some(old))),
            Err(error) if error.is_temporary() => Err(error),
            // A drop box may not show what it holds.
            Err(_) => Ok((file, None)),
        };
        for (file, old) in workers::map(uploader.workers(), std::mem::take(&mut self.files), look)? {
            if let Some(Some(old)) = &old {
                match copier.mode {
                    Mode::Fail => return Err(copier.taken(file.name())),
                    Mode::Append => {
                        return Err(Error::temporary(format!(
                            "{} appeared while this run was writing",
                            copier.show(file.name())
                        )));
                    }
                    Mode::Replace | Mode::Skip | Mode::Upsert | Mode::Sync => {}
                }
                let is_empty = is_named && file.content.size == 0 || empty.contains(file.name());
                if is_empty && old.size.is_some_and(|size| size > file.content.size) {
                    prepared.emptied = Some(copier.show(file.name()));
                }
            }
            if is_named && overwrites && !copier.is_dry_run {
                let name = uploader.place().identity(root) + file.name();
                commits::claim_outputs([name].into_iter(), &copier.show(file.name()), file.content.size > 0)?;
            }
            commit.add(root, file, matches!(old, Some(Some(_))));
        }
        for old in self.stale_parts(copier)? {
            prepared.replaced = Some(Replaced::Part(copier.show(&old.name)));
            commit.remove(root, copier.path(&old.name), old.size);
        }
        for (directory, record, mtime) in self.records.drain(..) {
            let directory = copier.path(&directory);
            let outdated = match commit.record(&directory) {
                Some(earlier) => {
                    let outdated = refresh::outdated(copier, &directory, &record, earlier)?;
                    refresh::check_successors(
                        copier,
                        &directory,
                        &record,
                        earlier,
                        &outdated,
                        &self.arrivals,
                    )?;
                    outdated
                }
                None if copier.is_dry_run => refresh::foresee(copier, &directory, &record)?,
                None => Vec::new(),
            };
            for (path, size) in outdated {
                self.outdated.push(uploader.place().show(&path));
                commit.remove(&directory, path, size);
            }
            commit.adopt(&directory, record, mtime, overwrites);
        }
        Ok(())
    }

    pub fn has_parts(&self) -> bool {
        self.made_of_records.iter().any(|(name, _)| PartName::parse(path::split(name).1).is_some())
    }

    /// Parts that an earlier stage made replace all those of their prefix and shard in their folder.
    fn stale_parts(&self, copier: &Copier) -> Result<Vec<Entry>> {
        let series = |name: &str| {
            let (folder, name) = path::split(name);
            PartName::parse(name).map(|part| {
                (folder.to_string(), part.prefix.to_string(), part.shard.map(|shard| shard.to_string()))
            })
        };
        let new: HashSet<&str> = self.made_of_records.iter().map(|(name, _)| name.as_str()).collect();
        let replaced: BTreeSet<_> = if copier.overwrites() {
            new.iter().filter_map(|name| series(name)).collect()
        } else {
            BTreeSet::new()
        };
        let folders: BTreeSet<&str> = replaced.iter().map(|(folder, ..)| folder.as_str()).collect();
        let stale = workers::map(copier.uploader.workers(), Vec::from_iter(folders), |folder| {
            let mut stale = Vec::new();
            let listed = copier.uploader.place().list(&copier.path(folder), false, |entry| {
                let name = format!("{folder}{}", entry.name);
                let is_old = entry.kind == EntryKind::File && !new.contains(name.trim_end_matches(".md5"));
                if is_old && series(&name).is_some_and(|series| replaced.contains(&series)) {
                    stale.push(Entry { name, ..entry });
                }
                Ok(())
            });
            match listed {
                Err(error) if error.is_temporary() => Err(error),
                _ => Ok(stale),
            }
        })?;
        Ok(stale.concat())
    }
}
