//! The steps of a commit that change the target.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use cdm_base::retry::retry;
use cdm_base::units::count;
use cdm_base::workers::{self, lock};
use cdm_base::{Context, Error, Kind, Result};
use cdm_files::{Publish, path};
use cdm_stage::messages;

use super::record::{DECISION, Decision, Next, Record, Unfinished};
use super::settle::Directory;
use super::{Added, Commit, Member};
use crate::{Finished, Uploader};

/// What a failure leaves changed.
#[derive(Default)]
pub(super) enum Progress {
    #[default]
    Nothing,
    /// Files that were published one by one, out of how many.
    Published(usize, usize),
    NotUndone,
    Committed(usize),
}

impl Progress {
    pub fn describe(&self) -> Option<String> {
        let files = |number: usize| count(number as u64, "file");
        match *self {
            Self::Nothing => None,
            Self::Published(done, total) => Some(format!("{done} of {}", files(total))),
            Self::NotUndone => {
                Some("some files, which cdm-read passes over and the next write takes back".into())
            }
            Self::Committed(total) => {
                Some(format!("all of {}; cdm-read sees them, and the next write tidies up", files(total)))
            }
        }
    }
}

/// One directory's part in a commit that has a record.
struct Share<'a> {
    directory: &'a Directory,
    /// The old record, with what undoes the commit.
    undo: Record,
    /// The new record, with what completes it.
    redo: Record,
}

/// A file that is to be published.
struct Step<'a> {
    directory: &'a Directory,
    share: usize,
    file: &'a mut Finished,
    name: String,
    /// Where it, or the file that it replaces, waits for the commit point.
    hidden: Option<String>,
}

impl Commit {
    pub(super) fn carry_out(&mut self, after: Vec<Record>) -> Result<()> {
        let place = self.uploader.place();
        let members = || self.members.values();
        let added = members().map(|member| member.added.len()).sum::<usize>();
        let removed = members().map(|member| member.removed.len()).sum::<usize>();
        let changes_records = members().zip(&after).any(|(member, after)| member.changes_record(after));
        let keeps_descriptions = members().zip(&after).all(|(member, after)| {
            let before = member.before.iter().flat_map(|before| &before.tables);
            let known: HashSet<String> = before.map(|table| table.description.to_string()).collect();
            after.tables.iter().all(|table| known.contains(&table.description.to_string()))
        });
        // One file that takes the place of one that is read alike changes the directory in one step.
        let is_one_step = added == 1
            && removed == 0
            && keeps_descriptions
            && !self.uploader.has_sidecars_beside()
            && !super::record::may_set_aside(place)
            && members().zip(&after).all(|(member, after)| member.replaces_only_its_like(after));
        let is_recordable = members().all(|member| member.directory.is_some() && !member.is_unrecordable);
        let needs_record = changes_records || added > 1 && !self.is_one_file_and_its_schema();
        if is_recordable && needs_record && added + removed > 0 && !is_one_step {
            if self.publish_as_one(&after)? {
                self.restore_copied_commits(&after)?;
                return self.tidy();
            }
            return self.publish_one_by_one();
        }
        self.publish_one_by_one()?;
        for (member, after) in self.members.values().zip(&after) {
            if let Some(directory) = &member.directory
                && !member.is_unrecordable
                && member.changes_record(after)
            {
                directory.save(after)?;
            }
        }
        Ok(())
    }

    /// A record that was copied bore this commit's id while that was under way. Now it can equal its source.
    fn restore_copied_commits(&self, after: &[Record]) -> Result<()> {
        for (member, after) in self.members.values().zip(after) {
            if let Some(directory) = &member.directory
                && directory.mtime.is_some()
                && !member.removed.is_empty()
            {
                directory.save(after)?;
            }
        }
        Ok(())
    }

    fn is_one_file_and_its_schema(&self) -> bool {
        let files = self.members.values().flat_map(|member| &member.added);
        files.filter(|added| !crate::sidecar::is_schema(added.file.name())).count() == 1
    }

    fn publish_one_by_one(&mut self) -> Result<()> {
        self.check_claims()?;
        let total = self.members.values().map(|member| member.added.len()).sum();
        let mut done = 0;
        for Added { file, replaces } in self.members.values_mut().flat_map(|member| &mut member.added) {
            let outcome = file.publish(if *replaces || self.overwrites {
                Publish::Overwrite
            } else {
                Publish::IfAbsent
            });
            if file.is_published() {
                done += 1;
                self.progress = Progress::Published(done, total);
            }
            match outcome {
                Ok(true) => {}
                Ok(false) => return Err(taken(&self.uploader, &file.path())),
                // The answer may have been lost after the rename.
                Err(error) if error.is_temporary() => {
                    return Err(unknown(error, "the file may or may not have been published"));
                }
                Err(error) => return Err(error),
            }
        }
        // The new files must be durable before the old ones go.
        self.uploader.place().store.sync()?;
        for path in self.members.values().flat_map(|member| member.removed.keys()) {
            self.uploader.place().remove(path)?;
            self.progress = Progress::Published(done, total);
        }
        self.tidy()
    }

    /// Returns false, with nothing changed, if the store refuses a record that is optional.
    fn publish_as_one(&mut self, after: &[Record]) -> Result<bool> {
        let (top, uploader) = (super::top(self.members.keys()), self.uploader.clone());
        let (place, workers) = (uploader.place(), uploader.workers());
        let mut sidecars = self.stage_sidecars()?;
        let (mut shares, mut steps) = (Vec::new(), Vec::new());
        for ((member, after), sidecars) in self.members.values_mut().zip(after).zip(&mut sidecars) {
            let is_idle =
                member.added.is_empty() && member.removed.is_empty() && !member.changes_record(after);
            let Member { directory: Some(directory), before, added, removed, .. } = member else { continue };
            if is_idle {
                continue;
            }
            let below = |path: &str| path[directory.path.len()..].to_string();
            let (mut undo, mut redo) = (before.clone().unwrap_or_default(), after.clone());
            redo.commit.clone_from(&self.id);
            redo.unfinished.remove.extend(removed.iter().map(|(path, size)| (below(path), *size)));
            for Added { file, replaces } in added.iter_mut().chain(sidecars) {
                let name = below(&file.path());
                redo.unfinished.remove.remove(&name);
                let hidden = format!("{}.cdm-tmp-held-{}-{}", path::split(&name).0, self.id, steps.len());
                if *replaces {
                    let (waits, goes) = match place.capabilities().rename {
                        true => (&mut redo, &mut undo),
                        false => (&mut undo, &mut redo),
                    };
                    waits.unfinished.replace.insert(name.clone(), hidden.clone());
                    goes.unfinished.remove.insert(hidden.clone(), None);
                } else {
                    undo.unfinished.remove.insert(name.clone(), Some(file.content.size));
                }
                steps.push(Step {
                    directory,
                    share: shares.len(),
                    file,
                    name,
                    hidden: replaces.then_some(hidden),
                });
            }
            shares.push(Share { directory, undo, redo });
        }

        let (total, has_decision) = (steps.len(), shares.len() > 1);
        let announce = |shares: &[Share<'_>]| {
            workers::map(workers, shares.iter().collect(), |Share { directory, undo, redo }| {
                let levels_up = directory.path[top.len()..].matches('/').count();
                let next = has_decision.then(|| Box::new(Next { levels_up, record: redo.clone() }));
                let mut record = undo.clone();
                record.next = next;
                directory.save(&record)
            })
        };
        if let Err(error) = announce(&shares) {
            for Share { directory, undo, .. } in &mut shares {
                undo.unfinished = Unfinished::default();
                _ = directory.save(undo);
            }
            cdm_base::interrupt::check()?;
            if self.record_is_optional
                && !error.is_temporary()
                && self.members.values().all(|member| member.before.is_none())
            {
                messages::verbose(&error);
                return Ok(false);
            }
            return Err(error);
        }

        let touched = Mutex::new(HashSet::new());
        let mut publish = || {
            let unsaved = keep_copies(&uploader, &mut steps)?;
            for &index in &unsaved {
                shares[steps[index].share].undo.damaged.insert(steps[index].name.clone());
            }
            if !unsaved.is_empty() {
                announce(&shares)?;
            }
            workers::map(workers, steps.iter_mut().collect(), |step| step.publish(&uploader, &touched))?;
            place.store.sync()?;
            shares.iter().try_for_each(|share| share.directory.claim.check())
        };
        if let Err(error) = publish() {
            if !undo(&mut shares, &lock(&touched)) {
                self.progress = Progress::NotUndone;
            }
            return Err(error);
        }

        let decided = match &mut shares[..] {
            [only] => only.directory.save(&only.redo),
            several => {
                let directories =
                    several.iter().map(|share| share.directory.path[top.len()..].into()).collect();
                let decision = serde_json::to_vec(&Decision { commit: self.id.clone(), directories })?;
                uploader.sweep(&top);
                let put = place.put(&uploader.bookkeeping(&top, DECISION), &decision, Publish::Overwrite);
                put.and_then(|_| place.store.sync())
            }
        };
        if let Err(error) = decided {
            // After a refusal, as for a full disk, the record shows whether the save took effect. A request
            // that got no answer may still arrive, so its outcome stays unknown.
            let first = shares[0].directory;
            let is_known_to_have_failed = !error.is_temporary()
                && !shares[0].redo.says_nothing()
                && match Record::load(place, &first.path) {
                    Ok(Some(now)) => now.commit != self.id,
                    Ok(None) => true,
                    Err(_) => false,
                };
            if !is_known_to_have_failed {
                return Err(unknown(error, "the commit may or may not have happened"));
            }
            if !undo(&mut shares, &lock(&touched)) {
                self.progress = Progress::NotUndone;
            }
            return Err(error);
        }
        self.progress = Progress::Committed(total);
        let unfinished = shares.iter_mut().filter(|share| has_decision || !share.redo.unfinished.is_empty());
        workers::map_to_the_end(workers, unfinished.collect(), |share| {
            share.directory.finish(&mut share.redo)
        })?;
        if has_decision {
            place.remove(&format!("{top}{DECISION}"))?;
        }
        let files = self.members.values_mut().flat_map(|member| &mut member.added).collect();
        workers::map_to_the_end(workers, files, |added| added.file.report(!uploader.has_sidecars_beside()))?;
        Ok(true)
    }

    /// For each member, the `.md5` files that go beside its files.
    fn stage_sidecars(&mut self) -> Result<Vec<Vec<Added>>> {
        let uploader = &self.uploader;
        let stage = |member: &mut Member| {
            if !uploader.has_sidecars_beside() {
                return Ok(Vec::new());
            }
            workers::map(uploader.workers(), member.added.iter_mut().collect(), |added: &mut Added| {
                let file = added.file.stage_sidecar()?;
                Ok(Added { replaces: uploader.place().stat(&file.path())?.is_some(), file })
            })
        };
        self.members.values_mut().map(stage).collect()
    }

    /// Removes the folders that have lost their last file, and the sidecars that are kept elsewhere.
    fn tidy(&self) -> Result<()> {
        for (directory, member) in &self.members {
            let mut folders = BTreeSet::new();
            for path in member.removed.keys() {
                let slashes = path.match_indices('/').map(|(slash, _)| slash + 1);
                folders.extend(slashes.filter(|&end| end > directory.len()).map(|end| &path[..end]));
            }
            for Added { file, .. } in &member.added {
                let path = file.path();
                path.match_indices('/').for_each(|(slash, _)| _ = folders.remove(&path[..=slash]));
            }
            for folder in folders.into_iter().rev() {
                _ = self.uploader.place().store.remove_directory(folder);
            }
            let mut names = member.removed.keys().filter_map(|path| path.strip_prefix(&self.root));
            names.try_for_each(|name| self.uploader.remove_distant_sidecar(name))?;
        }
        Ok(())
    }
}

impl Member {
    fn changes_record(&self, after: &Record) -> bool {
        self.before.as_ref().map_or(!after.says_nothing(), |before| before != after)
    }

    fn replaces_only_its_like(&self, after: &Record) -> bool {
        let (Some(directory), Some(before)) = (&self.directory, &self.before) else {
            return self.added.is_empty();
        };
        self.added.iter().all(|Added { file, replaces }| {
            let path = file.path();
            let description = |record: &Record| {
                let named = record.files().find(|(name, ..)| *name == &path[directory.path.len()..]);
                named.map(|(_, table, _)| record.tables[table].description.clone())
            };
            *replaces && description(before).is_some() && description(before) == description(after)
        })
    }
}

impl Step<'_> {
    /// Notes in `touched` the paths that it may have changed.
    fn publish(&mut self, uploader: &Uploader, touched: &Mutex<HashSet<String>>) -> Result<()> {
        self.directory.claim.check()?;
        let mut path = self.file.path();
        if let Some(hidden) = &self.hidden
            && uploader.place().capabilities().rename
        {
            self.file.redirect(path::split(hidden).1)?;
            path = self.directory.path_of(hidden);
        }
        let how = if self.hidden.is_some() { Publish::Overwrite } else { Publish::IfAbsent };
        let outcome = self.file.publish_alone(how);
        if matches!(outcome, Ok(false)) {
            return Err(taken(uploader, &path));
        }
        lock(touched).insert(path);
        outcome.map(drop)
    }
}

/// On a store that cannot rename, copies each file that will be overwritten. Returns the positions of
/// those that it cannot copy, as when they are archived.
fn keep_copies(uploader: &Uploader, steps: &mut [Step<'_>]) -> Result<Vec<usize>> {
    let place = uploader.place();
    if place.capabilities().rename {
        return Ok(Vec::new());
    }
    let paths = |step: &Step<'_>| Some((step.file.path(), step.directory.path_of(step.hidden.as_ref()?)));
    let copies = steps.iter().enumerate().filter_map(|(index, step)| Some((index, paths(step)?))).collect();
    let unsaved = workers::map(uploader.workers(), copies, |(index, (path, hidden))| {
        match retry(|| place.store.copy(&path, &hidden)).with_context(|| place.show(&path)) {
            Ok(()) => Ok(None),
            Err(error) if error.is_temporary() => Err(error),
            Err(error) => {
                messages::verbose(format_args!("cannot keep a copy until the commit: {error}"));
                Ok(Some(index))
            }
        }
    })?;
    Ok(unsaved.into_iter().flatten().collect())
}

/// Returns whether every name is as it was.
fn undo(shares: &mut [Share<'_>], touched: &HashSet<String>) -> bool {
    let mut is_undone = true;
    for Share { directory, undo, .. } in shares {
        let is_touched = |name: &String| touched.contains(&directory.path_of(name));
        let Unfinished { remove, replace } = &mut undo.unfinished;
        remove.retain(|name, _| is_touched(name));
        let is_visible = remove.values().any(Option::is_some) || replace.keys().any(is_touched);
        let is_damaged = undo.damaged.iter().any(is_touched);
        undo.damaged.retain(|name| is_touched(name) || !replace.contains_key(name));
        // A copy of a file that was not overwritten is simply dropped.
        let unused: Vec<_> = replace.extract_if(.., |name, _| !is_touched(name)).collect();
        remove.extend(unused.into_iter().map(|(_, hidden)| (hidden, None)));
        let has_failed = directory.finish(undo).is_err();
        is_undone &= !(is_damaged || has_failed && is_visible);
    }
    is_undone
}

fn taken(uploader: &Uploader, path: &str) -> Error {
    Error::failed(format!(
        "{} appeared while this run was writing, or the target takes it for a name that differs only in case",
        uploader.place().show(path)
    ))
}

fn unknown(error: Error, question: &str) -> Error {
    error.context(question).with_kind(Kind::AfterCommit)
}
