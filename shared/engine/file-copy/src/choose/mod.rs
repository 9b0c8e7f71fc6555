//! Turns locations and flags into the files to read.
//!
//! Everything is listed before anything is read. That gives one order on every store, a total for
//! the progress bar, and no way for a job to read its own output.

mod args;
mod chosen;
mod delivered;
mod existing;
mod files;
mod gather;
mod history;
pub mod lake;
mod loose;
mod pattern;
mod root;
mod rotation;
mod rules;
mod sorter;
mod walk;

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use cdm_base::{Error, FlagSet, Result, usage, workers};
use cdm_commit::state::SourceName;
use cdm_files::path;
use cdm_links::Location;
use cdm_stage::progress;
use cdm_stream::{Begin, Narrowing, Shard, State};

pub use self::args::ChooseArgs;
pub(super) use self::chosen::block_size;
pub use self::chosen::{Chosen, FileReader};
pub use self::delivered::Fingerprint;
pub use self::files::{Choice, Files};
pub use self::history::History;
pub use self::loose::{Parsed, parsed_before};
pub use self::rotation::follow_renames;
pub use self::rules::time;

use self::chosen::Reading;
use self::delivered::Delivered;
use self::existing::Existing;
use self::gather::Gather;
use self::root::{Root, Shape};
use self::rules::Rules;
use super::commit::{self, Commits};
use super::compare::Compare;
use super::{Place, journal, marker};
use cdm_source::ReadRequest;

/// How often the sources are listed while commits keep changing them.
const MOST_LISTINGS: u32 = 6;
/// How many directories the `begin` line names.
const MOST_LISTED: usize = 256;

/// What choosing needs to know of the formats that files will be parsed in.
pub trait Parsing: Send + Sync {
    fn is_archive(&self, name: &str) -> bool;

    fn is_columnar(&self, name: &str) -> bool;

    /// The flags that may choose a part of a file.
    fn narrowing(&self) -> Vec<Narrowing>;
}

pub struct Selection {
    places: Vec<Place>,
    args: ChooseArgs,
    rules: Rules,
    workers: usize,
    state: Option<PathBuf>,
    skip_existing: Option<Place>,
    start_marker: Option<String>,
    marker_since: Option<SystemTime>,
    shard: Option<Shard>,
    parsing: Option<Arc<dyn Parsing>>,
    /// The records that the last listing went by.
    commits: Mutex<Arc<Commits>>,
}

impl Selection {
    /// Claims the flags that choose files, `--shard` and `--state`, but not `--list` or `--parallel`.
    /// Makes no connection.
    pub fn plan(locations: &[Location], args: &ChooseArgs, request: ReadRequest<'_>) -> Result<Self> {
        let clock = &request.job.clock;
        let mut places: Vec<Place> = Vec::new();
        for location in locations {
            places.push(
                places.last().map_or_else(|| Place::open(location), |last| last.open_beside(location))?,
            );
        }
        let Some(first) = places.first() else { usage!("no source is given") };
        if args.files_from.is_some() && places.len() > 1 {
            usage!("--files-from takes one source: the directory that its names are relative to");
        }
        if !args.compare.is_empty() && args.skip_existing.is_none() && request.args.state.is_none() {
            usage!("--compare needs --skip-existing or --state");
        }
        let expand = |text: &Option<String>| text.as_ref().map(|text| clock.expand(text, &[])).transpose();
        let skip_existing =
            expand(&args.skip_existing)?.map(|text| first.open_beside(&Location::parse(&text)?));
        FlagSet::of::<ChooseArgs>()
            .claim_except(request.given, &["allow-changed", "ignore-table-log", "list"]);
        request.given.accept(&["shard", "state"]);
        if request.args.state.is_some() || args.track_files {
            request.given.accept(&["allow-changed"]);
        }
        Ok(Self {
            rules: Rules::new(args, request.args.shard, clock)?,
            workers: first.workers(request.args.parallel)?,
            state: request.args.state.clone(),
            skip_existing: skip_existing.transpose()?,
            start_marker: expand(&args.start_marker)?,
            marker_since: time(clock, "--marker-since", &args.marker_since)?,
            args: args.clone(),
            shard: request.args.shard,
            parsing: None,
            commits: Mutex::default(),
            places,
        })
    }

    /// The files will be parsed. That leaves `--include` to the entries of the archives that a source names,
    /// by name or by pattern, and refuses the files of lake tables.
    pub fn parse_with(&mut self, parsing: impl Parsing + 'static) {
        self.parsing = Some(Arc::new(parsing));
    }

    fn is_tracking(&self) -> bool {
        self.state.is_some() || self.args.track_files
    }

    pub fn amend(&self, begin: &mut Begin) {
        begin.subset |= self.state.is_some() || self.skip_existing.is_some();
        begin.tracked |= self.state.is_none() && self.args.track_files;
        // Only a connection would tell a remote file from a directory, and a name that is neither matches nothing.
        let may_be_listed = |place: &&Place| {
            let location = &place.location;
            place.capabilities().list && !(location.is_local() && Path::new(&location.path).is_file())
        };
        for place in self.places.iter().filter(may_be_listed).take(MOST_LISTED) {
            let directory = match place.location.path.split_once('*') {
                Some((fixed, _)) => path::split(fixed).0.into(),
                None => path::as_directory(&place.location.path),
            };
            let shown = place.location.with_path(directory.as_str()).to_string();
            begin.listed.insert(shown, place.real_directory(&directory));
        }
    }

    /// `--parallel`, or what suits the store.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// Waits for the start marker and lists the sources. Files come in the order of the sources, and by
    /// name within each.
    pub fn files(&self) -> Result<Files> {
        let Some(marker) = self.start_marker.as_deref().map(|name| self.marker(name)).transpose()? else {
            return self.list(None);
        };
        // cdm-mark takes the marker before the files. If it failed in between, this run finishes its work.
        let leftovers = || {
            let mut files = self.list(Some(&marker))?;
            Ok::<_, Error>(files.keep_leftovers()?.then_some(files))
        };
        match marker::wait(&marker, self.marker_since, self.args.wait.unwrap_or_default()) {
            Err(error) if error.is_temporary() && self.is_tracking() && self.marker_since.is_none() => {
                return leftovers().ok().flatten().ok_or(error);
            }
            waited => waited?,
        }
        let entry = if self.is_tracking() { marker.stat(&marker.location.path)? } else { None };
        let mut files = self.list(Some(&marker))?;
        let reading = files.reading.clone();
        if let Some((entry, delivered)) = entry.zip(reading.delivered.as_ref()) {
            let (key, mut value) = (key_of(&marker), Fingerprint::new(&entry, None));
            // If it failed before that, the marker does not vouch for what has come since.
            if delivered
                .find(&key)
                .is_some_and(|known| known.remove && delivered.looks_unchanged(&known, &key, &value))
            {
                files = leftovers()?.unwrap_or(files);
            }
            value.marker = true;
            files
                .ready
                .push_front(Choice::State(State { bare: true, ..delivered.entry(&key, value)? }.into()));
        }
        Ok(files)
    }

    /// Ends a read of the files. It fails as temporary if a commit got in its way.
    pub fn conclude<T>(&self, outcome: Result<T>) -> Result<T> {
        let commits = workers::lock(&self.commits).clone();
        let value = outcome.map_err(|error| commits.explain(error))?;
        commits.check(self.workers).map(|()| value)
    }

    fn delivered(&self, roots: &[Arc<Root>], compare: Compare) -> Result<Option<Delivered>> {
        let typed = binding(roots, |root| root.place.identity(&root.directory));
        let resolved = binding(roots, |root| {
            cdm_connectors::with_defaults(&root.place.location, root.place.identity(&root.directory))
        });
        match (&self.state, roots.first()) {
            (Some(path), _) => {
                Delivered::from_state(path, SourceName { resolved: &resolved, typed: &typed }, compare)
                    .map(Some)
            }
            (None, Some(first)) if self.args.track_files => Delivered::from_journal(
                &first.place,
                &first.directory,
                &journal::name(self.shard),
                &resolved,
                compare,
            )
            .map(Some),
            _ => Ok(None),
        }
    }

    fn list(&self, marker: Option<&Place>) -> Result<Files> {
        let roots = workers::map(self.workers, self.places.iter().collect(), |place| {
            Root::find(place).map(Arc::new)
        })?;
        let compare = Compare::new(&self.args.compare);
        let mut delivered = self.delivered(&roots, compare)?;
        if let Some(delivered) = &mut delivered {
            delivered.narrowing = self.parsing.as_ref().map(|parsing| parsing.narrowing());
        }
        let sources = roots.iter().map(|root| (&root.place, root.directory.as_str()));
        let mut commits = Commits::new(sources, self.workers)?;
        let has_listed = roots.iter().any(|root| !matches!(root.shape, Shape::File(_)));
        let mut listings = 0;
        let (sorter, bytes, tables, archives) = loop {
            let mut gather = Gather::new(self, &commits, marker);
            let gathered = roots.iter().enumerate().try_for_each(|(index, root)| gather.add(index, root));
            gathered.map_err(|error| commits.explain(error))?;
            let Gather { sorter, bytes, tables, archives, .. } = gather;
            // A list of names may come from a pipe, and so cannot be gone through again.
            let is_named = self.args.files_from.is_some();
            if commits.confirm(has_listed, self.workers)? || is_named && commits.is_settled() {
                break (sorter, bytes, tables, archives);
            }
            listings += 1;
            if is_named || listings == MOST_LISTINGS {
                return Err(commit::disturbed(&roots[0].place, &roots[0].directory));
            }
        };
        let commits = Arc::new(commits);
        *workers::lock(&self.commits) = commits.clone();
        let existing = (self.skip_existing.as_ref())
            .map(|place| Existing::survey(place, sorter.count, self.workers, &|name| self.rules.enters(name)))
            .transpose()?;
        progress::expect_bytes(bytes);
        let steps = [
            delivered.as_ref().map(|_| self.places[0].capabilities().mtime_step),
            existing
                .as_ref()
                .map(|existing| existing.mtime_step().max(self.places[0].capabilities().mtime_step)),
        ];
        let compared_step = steps.into_iter().flatten().max();
        Ok(Files {
            roots,
            sorted: sorter.finish()?,
            ready: VecDeque::new(),
            reading: Arc::new(Reading {
                commits,
                md5_suffix: self.args.md5_suffix.clone(),
                delivered,
                compared_step,
                allows_changed: self.args.allow_changed,
                has_start_marker: marker.is_some(),
                listed: Instant::now(),
            }),
            workers: self
                .workers
                .max(self.skip_existing.as_ref().map_or(0, |place| place.capabilities().parallel)),
            existing,
            compare,
            parsing: self.parsing.clone(),
            tables,
            archives,
            were_named: self.args.files_from.is_some(),
            left_out: 0,
        })
    }

    fn marker(&self, name: &str) -> Result<Place> {
        let (first, given) = (&self.places[0], Location::parse(name)?);
        if !given.is_local() {
            return first.open_beside(&given);
        }
        let full = first.location.path.as_str();
        let directory = match full.find('*') {
            _ if name.starts_with('/') => String::new(),
            Some(star) => path::split(&full[..star]).0.into(),
            None if self.args.files_from.is_some() || first.is_directory()? => path::as_directory(full),
            None => path::split(full).0.into(),
        };
        first.open_beside(&first.location.with_path(directory + name))
    }
}

/// State is bound to directories, so that a pattern, a shell's expansion of it or a dated name can vary.
fn binding(roots: &[Arc<Root>], identity: impl Fn(&Root) -> String) -> String {
    Vec::from_iter(roots.iter().map(|root| identity(root)).collect::<BTreeSet<_>>()).join(", ")
}

fn key_of(file: &Place) -> String {
    let (directory, name) = path::split(&file.location.path);
    file.absolute(directory) + name
}
