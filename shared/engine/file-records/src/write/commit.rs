//! Takes the target's claim, sees what is there by then, and hands the finished files to the commit.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use cdm_base::units::count;
use cdm_base::{Mode, Result, fail};
use cdm_commit::{Downstream, Prepared, Replaced};
use cdm_file_copy::Uploader;
use cdm_file_copy::commit::record::Written;
use cdm_file_copy::commit::{Commit, Description};
use cdm_files::Entry;
use cdm_stage::commits;

use super::changes::{self, Changes};
use super::config::Config;
use super::folder::Folder;
use super::listing::Listing;
use super::part::{Finished, Output};
use super::router::Router;
use super::scope::Scope;
use super::table::TableOutput;
use crate::meta::Meta;

#[derive(Default)]
pub struct Outcome {
    commit: Option<Commit>,
    /// Below the root.
    unchanged: Vec<String>,
    /// For `--dry-run`: a line for each file that is written, and the paths of those that go.
    lines: Vec<String>,
    removed: BTreeSet<String>,
    /// The folders of the partitions whose old parts go.
    partitions: BTreeSet<String>,
}

impl Outcome {
    pub fn prepare(&mut self, router: &mut Router, out: &mut Downstream<'_>) -> Result<Prepared> {
        let mut prepared = Prepared::default();
        let (Some(uploader), Some(start)) = (router.config.uploader(), &router.listing) else {
            for file in router.buckets.all.iter().flat_map(|bucket| &bucket.folder.finished) {
                prepared.written += file.records;
                self.note(&router.config, "create", file);
            }
            return Ok(prepared);
        };
        let config = &router.config;
        let mut commit = Commit::new(uploader.clone(), &config.root, config.wait, !config.has_parts);
        if !config.has_parts && config.scope == Scope::All {
            commit.allow_overwriting();
        }
        let mut by_table = vec![Vec::new(); router.tables.len()];
        for (index, bucket) in router.buckets.all.iter().enumerate() {
            by_table[bucket.table].push(index);
        }
        // A partition that has a record of its own shows only when it is listed.
        let mut recorded: BTreeSet<String> = start.recorded().map(String::from).collect();
        let (now, all_changes) = loop {
            let mut now = claim(router, uploader, &mut commit, &recorded)?;
            let mut all_changes = Vec::new();
            for (output, buckets) in router.tables.iter().zip(&by_table) {
                let folders: Vec<&Folder> =
                    buckets.iter().map(|&index| &router.buckets.all[index].folder).collect();
                if router.tables.len() == 1 {
                    changes::check_renamed(config, output, &folders, &mut now)?;
                }
                all_changes.push(changes::of_table(config, output, &folders, start, &mut now)?);
            }
            let unclaimed: Vec<String> =
                now.recorded().filter(|path| !commit.has_entered(path)).map(String::from).collect();
            if config.is_dry || unclaimed.is_empty() {
                break (now, all_changes);
            }
            recorded.extend(unclaimed);
        };
        if config.has_parts && config.scope != Scope::Nothing && !config.is_dry {
            claim_folders(router, uploader, &all_changes)?;
        }
        for ((output, buckets), changes) in router.tables.iter().zip(by_table).zip(all_changes) {
            if config.has_parts && config.mode == cdm_base::Mode::Replace {
                let top = config.path(&output.directory);
                let folders = changes.old.keys().filter_map(|path| path.strip_prefix(&top)?.rsplit_once('/'));
                self.partitions.extend(folders.map(|(folder, _)| format!("{}{folder}", output.directory)));
            }
            let mut files = Vec::new();
            for index in buckets {
                let bucket = &mut router.buckets.all[index];
                files.extend(bucket.folder.finished.drain(..).map(|file| (file, bucket.selection.clone())));
            }
            let mut table =
                TableCommit { config, output, now: &now, changes, commit: &mut commit, outcome: self };
            table.guard(&files, &mut prepared)?;
            table.add(files, &mut prepared, out)?;
        }
        if config.keeps_record() && prepared.written > 0 {
            for directory in now.recorded() {
                commit.forget(directory, now.missing_files(directory));
            }
        }
        self.commit = Some(commit);
        Ok(prepared)
    }

    fn note(&mut self, config: &Config, verb: &str, file: &Finished) {
        if config.is_dry {
            let (records, bytes) = (count(file.records, "record"), count(file.size, "byte"));
            self.lines.push(format!("{verb} {} ({records}, {bytes})", config.show(&file.name)));
        }
    }

    pub fn run(&mut self, config: &Config) -> Result<()> {
        let (Some(commit), Some(uploader)) = (&mut self.commit, config.uploader()) else { return Ok(()) };
        self.unchanged.iter().try_for_each(|name| uploader.restore_sidecar(&config.root, name))?;
        commit.run()?;
        if !self.partitions.is_empty() {
            let names: Vec<String> = std::mem::take(&mut self.partitions).into_iter().collect();
            let number = count(names.len() as u64, "partition");
            // Their names are values of the records.
            let shown = cdm_stage::messages::content(cdm_base::units::excerpt(&names.join(", ")));
            let shown = shown.map(|names| format!(": {names}")).unwrap_or_default();
            cdm_stage::messages::note(format_args!("replaced {number}{shown}"));
        }
        Ok(())
    }

    pub fn abort(&mut self) -> Option<String> {
        self.commit.as_mut()?.abort()
    }

    pub fn describe(&self, router: &Router) -> String {
        let config = &router.config;
        let mut text = format!("write {} to {}", config.format, config.shown);
        text += &config.place().map_or("\n".into(), |_| format!(", mode {}\n", config.mode));
        for output in &router.tables {
            for note in config.flags.type_changes(config.format, &output.table) {
                _ = writeln!(text, "table {}: {note}", output.table.name);
            }
        }
        self.lines.iter().for_each(|line| _ = writeln!(text, "{line}"));
        self.unchanged.iter().for_each(|name| _ = writeln!(text, "keep {} (unchanged)", config.show(name)));
        self.removed.iter().for_each(|path| _ = writeln!(text, "remove {}", config.show_path(path)));
        text
    }
}

/// Claims the tables' directories and those that are `recorded`, and starts a new listing.
fn claim(
    router: &Router,
    uploader: &Uploader,
    commit: &mut Commit,
    recorded: &BTreeSet<String>,
) -> Result<Listing> {
    let config = &router.config;
    let own: BTreeSet<String> = router.tables.iter().map(|output| config.path(&output.directory)).collect();
    let only_overwrites = !config.keeps_record()
        && config.mode == Mode::Replace
        && !router.tables.iter().any(|output| output.has_sidecar(config))
        && !uploader.has_sidecars_beside();
    if !config.is_dry && (!only_overwrites || !recorded.is_empty()) {
        commit.enter(own.iter().chain(recorded).cloned())?;
    }
    let mut now = Listing::new(uploader.clone());
    if !config.is_dry {
        for directory in own.iter().chain(recorded) {
            now.set_record(directory, commit.record(directory).cloned());
        }
    }
    now.open(own.iter().map(String::as_str))?;
    if config.has_parts {
        now.load(own)?;
    }
    Ok(now)
}

/// Keeps the runs of one job from replacing each other's parts.
fn claim_folders(router: &Router, uploader: &Uploader, all_changes: &[Changes]) -> Result<()> {
    let config = &router.config;
    let name = |folder: &str, table: &TableOutput| {
        format!("{}\0{}\0{:?}", uploader.place().identity(folder), table.stem, config.shard)
    };
    let removed = all_changes.iter().zip(&router.tables).flat_map(|(changes, table)| {
        changes.old.keys().map(move |old| name(cdm_files::path::split(old).0, table))
    });
    commits::claim_outputs(removed, &config.shown, false)?;
    let filled =
        router.buckets.all.iter().filter(|bucket| bucket.folder.finished.iter().any(|file| file.records > 0));
    let filled =
        filled.map(|bucket| name(&config.path(&bucket.folder.directory), &router.tables[bucket.table]));
    commits::claim_outputs(filled, &config.shown, true)
}

struct TableCommit<'a> {
    config: &'a Config,
    output: &'a TableOutput,
    now: &'a Listing,
    changes: Changes,
    commit: &'a mut Commit,
    outcome: &'a mut Outcome,
}

/// A file, and the selection that its first records came from.
type Selected = (Finished, Option<String>);

impl TableCommit<'_> {
    /// Tells the guards what would be lost.
    fn guard(&mut self, files: &[Selected], prepared: &mut Prepared) -> Result<()> {
        let Self { config, output, .. } = *self;
        let stem = format!("{}{}", output.directory, output.stem);
        if files.iter().all(|(file, _)| file.records == 0) {
            for old in self.changes.old.values() {
                let is_empty = match self.now.known(&old.name) {
                    Some(known) => known.write().records == 0,
                    None => {
                        old.size == Some(0)
                            || files.first().map_or(Ok(false), |(file, _)| is_like(config, file, old))?
                    }
                };
                if !is_empty {
                    prepared.emptied = Some(config.show(&stem));
                    break;
                }
            }
        }
        if let Some(place) = config.place()
            && config.scope == Scope::All
            && (!config.has_parts || config.shard.is_none())
        {
            prepared.overwrites.push(place.identity(&config.path(&output.directory)) + &output.stem);
        }
        if config.shard.is_some() && matches!(config.scope, Scope::Partitions { .. }) {
            prepared.partitions.append(&mut self.changes.other_shards);
        }
        Ok(())
    }

    fn add(mut self, files: Vec<Selected>, prepared: &mut Prepared, out: &mut Downstream<'_>) -> Result<()> {
        let Self { config, output, .. } = self;
        let directory = config.path(&output.directory);
        let mut sidecars: BTreeMap<String, Entry> =
            self.changes.old_sidecars.drain(..).map(|entry| (entry.name.clone(), entry)).collect();
        let writes_md5 = config.uploader().is_some_and(Uploader::has_sidecars_beside);
        let mut described: Vec<(Meta, BTreeMap<Option<String>, Written>)> = Vec::new();
        let (mut has_changed, mut replaced) = (false, None);
        for (mut file, selection) in files {
            let path = config.path(&file.name);
            let old = self.changes.old.remove(&path);
            let meta = self.changes.meta.for_part(&file.table, &output.table);
            let position =
                described.iter().position(|(known, _)| known.table == *meta).unwrap_or_else(|| {
                    described
                        .push((Meta { table: meta.clone(), ..self.changes.meta.clone() }, BTreeMap::new()));
                    described.len() - 1
                });
            let write = described[position].1.entry(selection).or_default();
            write.records += file.records;
            write.files.push(path.clone());
            let is_unchanged = match &old {
                Some(old) if config.mode == Mode::Skip => is_same(config, &file, old)?,
                _ => false,
            };
            if writes_md5 || is_unchanged {
                sidecars.remove(&format!("{path}.md5"));
            }
            if is_unchanged {
                prepared.skipped += file.records;
                self.outcome.unchanged.push(file.name);
                continue;
            }
            has_changed = true;
            prepared.written += file.records;
            self.outcome.note(config, if old.is_some() { "overwrite" } else { "create" }, &file);
            let overwrites = old.is_some();
            // As in a rerun after a failure. The same bytes again lose nothing.
            let is_rewritten = match &old {
                Some(old) if config.begin.tracked && !config.has_parts => {
                    is_same(config, &file, old).unwrap_or(false)
                }
                _ => false,
            };
            replaced = replaced.or(old.filter(|_| !is_rewritten).map(|old| old.name));
            if let Some(staged) = file.staged.take() {
                self.commit.add(&directory, staged, overwrites);
            }
        }
        if let Some(path) = self.changes.old.keys().next() {
            if config.mode == Mode::Skip {
                fail!(
                    "{} would stay beside the new parts; --mode replace removes it",
                    config.show_path(path)
                );
            }
            replaced = replaced.or(Some(path.clone()));
        }
        if let Some(path) = replaced
            && prepared.replaced.is_none()
        {
            let sort = if config.has_parts { Replaced::Part } else { Replaced::NamedFile };
            prepared.replaced = Some(sort(config.show_path(&path)));
        }
        if output.has_sidecar(config) {
            let name = format!("{}{}", output.directory, crate::meta::name_for(&output.stem));
            let path = config.path(&name);
            let is_there = sidecars.remove(&path).is_some();
            sidecars.retain(|other, _| !writes_md5 || *other != format!("{path}.md5"));
            let mut file = Output::sidecar(config, name, &self.changes.meta.to_sidecar()?, output.mode, out)?;
            self.outcome.note(config, if is_there { "overwrite" } else { "create" }, &file);
            if let Some(staged) = file.staged.take() {
                self.commit.add(&directory, staged, is_there);
            }
        }
        if config.mode == Mode::Skip && !has_changed && !output.has_sidecar(config) {
            sidecars.clear();
        }
        for (path, entry) in std::mem::take(&mut self.changes.old).into_iter().chain(sidecars) {
            if config.is_dry {
                self.outcome.removed.insert(path.clone());
            }
            self.commit.remove(&directory, path, entry.size);
        }
        if config.keeps_record() { self.describe(&directory, described, has_changed) } else { Ok(()) }
    }

    fn describe(
        &mut self,
        directory: &str,
        described: Vec<(Meta, BTreeMap<Option<String>, Written>)>,
        has_changed: bool,
    ) -> Result<()> {
        self.commit.keep_private(directory, self.output.mode);
        for (meta, writes) in described {
            let description = serde_json::to_value(&meta)?;
            let is_recorded =
                |path: &String| self.now.known(path).is_some_and(|known| *known.description() == description);
            if !has_changed && writes.values().flat_map(|write| &write.files).all(is_recorded) {
                continue;
            }
            let joins = if meta == self.changes.meta { self.changes.joins } else { None };
            let writes = writes.into_iter().map(|(selection, write)| Written {
                selection,
                run: self.config.begin.run.clone(),
                ..write
            });
            self.commit.describe(directory, Description { description, joins, writes: writes.collect() });
        }
        Ok(())
    }
}

fn is_same(config: &Config, file: &Finished, old: &Entry) -> Result<bool> {
    let Some(place) = config.place().filter(|_| old.size == Some(file.size)) else { return Ok(false) };
    Ok(file.md5 == Some(cdm_file_copy::md5::of_file(place, &old.name, old.size)?))
}

/// Whether an old file holds no more than a new one that has no records. An archive holds its time too.
fn is_like(config: &Config, empty: &Finished, old: &Entry) -> Result<bool> {
    if config.compression.archive().is_some() {
        return Ok(old.size.is_some_and(|size| size.abs_diff(empty.size) <= 1));
    }
    is_same(config, empty, old)
}
