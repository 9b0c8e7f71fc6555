//! Lists each source, and keeps what the rules let through.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use cdm_base::retry::retry;
use cdm_base::{Context, Error, Result, fail, usage, workers};
use cdm_files::{Entry, EntryKind, path};
use cdm_links::Location;
use cdm_stage::messages;

use super::Selection;
use super::lake::Tables;
use super::root::{Root, Shape};
use super::sorter::{Found, Sorter};
use super::walk::Walk;
use crate::commit::{Commits, Listed, disturbed};
use crate::{Place, journal};

const STATS_AT_ONCE: usize = 1024;

pub(super) struct Gather<'a> {
    selection: &'a Selection,
    commits: &'a Commits,
    /// The absolute locations of the start marker and the state file, which are never data.
    own_files: Vec<String>,
    /// `--min-age` reads the real clock: a job's clock may be set to any day.
    settled: Option<SystemTime>,
    pub sorter: Sorter,
    /// The files' total size.
    pub bytes: u64,
    pub tables: Option<Tables>,
    /// The directories that `cdm-mark` moves delivered files to, each with the index of its root.
    pub archives: HashSet<(usize, String)>,
}

impl<'a> Gather<'a> {
    pub fn new(selection: &'a Selection, commits: &'a Commits, marker: Option<&Place>) -> Self {
        let marker = marker.map(super::key_of);
        let state = selection.state.as_ref().map(|path| Location::local(&path.to_string_lossy()).identity());
        let settled =
            selection.args.min_age.map(|age| SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH));
        Self {
            selection,
            commits,
            own_files: marker.into_iter().chain(state).collect(),
            settled,
            sorter: Sorter::default(),
            bytes: 0,
            tables: (selection.parsing.is_some() && !selection.args.ignore_table_log).then(Tables::default),
            archives: HashSet::new(),
        }
    }

    pub fn add(&mut self, index: usize, root: &Root) -> Result<()> {
        let Selection { args, rules, workers, parsing, .. } = self.selection;
        let absolute = root.place.absolute(&root.directory);
        let own: Vec<String> =
            self.own_files.iter().filter_map(|file| Some(file.strip_prefix(&absolute)?.into())).collect();
        let is_opened = |name: &str| {
            !matches!(root.shape, Shape::Directory)
                && parsing.as_ref().is_some_and(|parsing| parsing.is_archive(name))
        };
        let takes =
            |name: &str| rules.takes_name(name, is_opened(name)) && !own.iter().any(|own| own == name);
        let pattern = match (&root.shape, &args.files_from) {
            (Shape::Directory, Some(list)) => {
                return self
                    .add_named(index, root, list, &takes)
                    .with_context(|| format!("--files-from {}", list.display()));
            }
            (_, Some(_)) => usage!("--files-from needs a directory as the source"),
            (Shape::File(entry), _) if takes(&entry.name) => {
                return match self.commits.resolve(&root.place, &root.directory, entry.clone())? {
                    Some(entry) => self.keep(index, entry),
                    // A shell that expands a pattern also names what a commit has yet to remove.
                    None if self.selection.places.len() > 1 => Ok(()),
                    None => Err(disturbed(&root.place, &root.directory)),
                };
            }
            (Shape::File(_), _) => return Ok(()),
            (Shape::Directory, _) => None,
            (Shape::Pattern(pattern), _) => Some(pattern),
        };
        root.check_listable()?;
        // Uploads are listed before files, so that one which ends in between shows in either list.
        self.check_uploads(root, &|name| takes(name) && pattern.is_none_or(|pattern| pattern.matches(name)))?;
        let (tables, archives) = (self.tables.take(), Mutex::new(Vec::new()));
        let notice = |name: &str| {
            if let Some(tables) = &tables {
                tables.notice(&root.place, &root.directory, name);
            }
            if let Some(directory) =
                name.strip_suffix(journal::ARCHIVE_SIGN).filter(|name| name.ends_with('/'))
            {
                workers::lock(&archives).push((index, directory.to_string()));
            }
        };
        let walk = Walk {
            place: &root.place,
            directory: &root.directory,
            workers: *workers,
            notice: &notice,
            at_once: pattern.is_none() && !rules.limits_depth(),
            enters: &|name| {
                rules.enters(name) && pattern.is_none_or(|pattern| pattern.may_hold_matches(name))
            },
        };
        let mut has_matched = false;
        let commits = self.commits;
        let mut visit = |entry: Entry| {
            // A link that stands where the pattern wants a directory must not vanish unseen.
            let matches = pattern.is_none_or(|pattern| {
                pattern.matches(&entry.name)
                    || entry.kind != EntryKind::File && pattern.leads_through(&entry.name)
            });
            has_matched |= matches;
            let is_excluded_link = entry.kind != EntryKind::File && rules.excludes_directory(&entry.name);
            if matches && takes(&entry.name) && !is_excluded_link { self.keep(index, entry) } else { Ok(()) }
        };
        let exists = root.place.capabilities().list
            && walk.run(|entry| match commits.list(&root.place, &root.directory, &entry) {
                Listed::Keep => visit(entry),
                Listed::Hide | Listed::Replaced => Ok(()),
            })?;
        commits.replaced(&root.place, &root.directory)?.into_iter().try_for_each(visit)?;
        self.tables = tables;
        if self.selection.is_tracking() {
            self.archives.extend(workers::lock(&archives).drain(..));
        }
        let shown = root.place.show(&root.place.location.path);
        match pattern {
            _ if args.allow_missing => Ok(()),
            Some(_) if !has_matched => {
                fail!("no file matches {shown}; cdm-read --allow-missing takes that as empty")
            }
            None if !exists => {
                fail!("{shown}: no such file or directory; cdm-read --allow-missing takes that as empty")
            }
            _ => Ok(()),
        }
    }

    /// S3 dates an object from the start of its upload, so no later window would have one that is under way.
    fn check_uploads(&self, root: &Root, takes: &dyn Fn(&str) -> bool) -> Result<()> {
        let rules = &self.selection.rules;
        if !rules.has_end() {
            return Ok(());
        }
        let uploads = match retry(|| root.place.store.unfinished_uploads(&root.directory)) {
            Err(error) if !error.is_temporary() => {
                messages::verbose(format_args!("cannot look for unfinished uploads: {error}"));
                return cdm_base::interrupt::check();
            }
            uploads => uploads?,
        };
        let is_due = |upload: &&Entry| {
            takes(&upload.name) && upload.mtime.is_some_and(|time| rules.is_in_closed_window(time))
        };
        match uploads.iter().find(is_due) {
            Some(upload) => Err(Error::temporary(format!(
                "{} is still being uploaded, and will be dated before --until; run again when it is complete, \
                 or abort the upload if it is abandoned",
                root.place.show(&root.path_of(&upload.name))
            ))),
            None => Ok(()),
        }
    }

    fn add_named(
        &mut self,
        index: usize,
        root: &Root,
        list: &Path,
        takes: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        let input: Box<dyn Read> =
            if list == "-" { Box::new(cdm_stage::stdin()?) } else { Box::new(File::open(list)?) };
        let mut lines = cdm_base::text::Lines::new(input).peekable();
        let allow_missing = self.selection.args.allow_missing;
        while lines.peek().is_some() {
            let mut names = Vec::new();
            for line in lines.by_ref().take(STATS_AT_ONCE) {
                let line = line?;
                let name = line.trim_start_matches("./");
                names.extend((!name.is_empty() && takes(name)).then(|| name.to_string()));
            }
            let look_up = |name: String| {
                let unusable = |reason| Entry { kind: EntryKind::Unusable(reason), ..Entry::default() };
                let entry = match path::check(&name) {
                    Err(reason) => Some(unusable(reason)),
                    Ok(()) => (root.place.stat(&root.path_of(&name))?).or_else(|| {
                        (!allow_missing).then(|| unusable("no such file; --allow-missing passes over it"))
                    }),
                };
                Ok(entry.map(|entry| Entry { name, ..entry }))
            };
            for entry in workers::map(self.selection.workers, names, look_up)?.into_iter().flatten() {
                if let Some(entry) = self.commits.resolve(&root.place, &root.directory, entry)? {
                    self.keep(index, entry)?;
                }
            }
        }
        Ok(())
    }

    fn keep(&mut self, index: usize, mut entry: Entry) -> Result<()> {
        if !self.selection.rules.takes_time(&mut entry, self.settled) {
            return Ok(());
        }
        self.bytes = self.bytes.saturating_add(entry.size.unwrap_or(0));
        self.sorter.push(Found::new(index, entry))
    }
}
