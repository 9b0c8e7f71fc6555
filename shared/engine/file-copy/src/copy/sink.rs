//! Writes the files of a stream as they are.
//!
//! A small file is gathered and handed whole to a pool of workers. A large one gets a thread of its
//! own, since the stream decides how many of those are open at once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use cdm_base::units::count;
use cdm_base::{Mode, ReplaceScope, Result, fail, interrupt, usage};
use cdm_files::{path, temporary};
use cdm_stream::{Checkpoint, Eof, FileHead, Item, Shard};
use chrono::DateTime;
use clap::Args;
use crossbeam_channel::{Sender, bounded};
use xxhash_rust::xxh3::xxh3_64;

use super::deliver::{Copier, Incoming, Outcome, Piece, reject};
use super::held::Held;
use super::kept::Kept;
use super::refresh;
use super::threads::Threads;
use super::turn::Turn;
use crate::Uploader;
use crate::commit::record::{self, Record};
use crate::compare::{self, Aspect, Compare};
use crate::parts::PartName;
use crate::sidecar;
use crate::uploader::Content;
use cdm_commit::{Deletes, Downstream, Effects, Prepared, Replaced, Shelf, Sink, WriteRequest};
use cdm_commit::{guards, state};

const SMALL_BYTES: usize = 1 << 20;
/// How many chunks a large file may be ahead of its upload.
const CHUNKS_AHEAD: usize = 4;
const PLAN_LINES: usize = 1000;

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Copied files")]
pub struct CopyArgs {
    /// What "unchanged" means for --mode skip [default: size,mtime]
    #[arg(long, value_name = "size,mtime,md5", value_delimiter = ',', hide_possible_values = true)]
    pub compare: Vec<Aspect>,
}

/// A file between its `file` and `eof` lines.
struct Open {
    path: String,
    /// At the target.
    name: String,
    size: Option<u64>,
    body: Body,
}

enum Body {
    Gathering(Incoming, Vec<u8>),
    Flowing(Sender<Piece>),
    /// The reject waits for the `eof`, which says how many records the file counts for.
    Refused(&'static str),
    /// A commit record that came with the one file that the target names.
    Unwanted,
}

pub struct CopySink {
    uploader: Uploader,
    mode: Mode,
    scope: Option<ReplaceScope>,
    compare: Compare,
    is_dry_run: bool,
    workers: usize,
    shard: Option<Shard>,
    /// In a subset, the files that an earlier stage made of records. Each holds only part of its table.
    increments: Option<HashSet<String>>,
    /// Made at the first file.
    threads: Option<Threads>,
    open: HashMap<u64, Open>,
    has_begun: bool,
    /// Hashes of the names so far, in lower case.
    folded: HashSet<u64>,
    wait: Duration,
    /// The stream is unsealed, and no flag trusts it.
    is_untrusted: bool,
    /// Earlier runs have deleted the sources of the target's files, and no flag says to replace them.
    has_only_copies: bool,
    held: Held,
    prepared: Prepared,
    dry_run: DryRun,
    /// Under `--resume`.
    shelf: Option<Shelf>,
    /// The directories that the source lists, until the target is known to be one.
    listed: Vec<String>,
    /// The target's path below each of those that it lies inside.
    inside: Vec<String>,
}

#[derive(Default)]
struct DryRun {
    lines: Vec<String>,
    files: u64,
    bytes: u64,
    replaced: u64,
    skipped: u64,
}

impl CopySink {
    /// Writes to the uploader's location. Claims `--mode`, `--parallel`, `--compare` and `--replace-scope`.
    pub fn new(
        uploader: Uploader,
        args: &CopyArgs,
        scope: Option<ReplaceScope>,
        request: WriteRequest<'_>,
    ) -> Result<Self> {
        let mode = request.args.mode.unwrap_or(Mode::Replace);
        if mode.updates() {
            usage!(
                "--mode {mode} does not apply to files; --mode skip writes only those that are new or changed"
            );
        }
        if !args.compare.is_empty() && mode != Mode::Skip {
            usage!("--compare needs --mode skip");
        }
        let shelf = Shelf::of(request);
        if shelf.is_some() && request.given.has("md5-log") {
            usage!(
                "--md5-log would list only the files of the last run; under --resume give --md5 or --md5-dir"
            );
        }
        request.given.accept(&["mode", "parallel", "compare"]);
        if matches!(mode, Mode::Replace | Mode::Skip) {
            request.given.accept(&["replace-scope"]);
        }
        let mut held = Held::default();
        held.arrivals.is_shard = request.job.begin.shard.is_some();
        held.arrivals.is_subset = request.job.begin.subset;
        let overwrites_unasked = matches!(request.args.mode, None | Some(Mode::Skip));
        Ok(Self {
            has_only_copies: overwrites_unasked && state::holds_only_copies(&target_of(&uploader)),
            workers: uploader.place().workers(request.args.parallel)?,
            uploader,
            mode,
            scope,
            compare: Compare::new(&args.compare),
            is_dry_run: request.args.dry_run,
            shard: request.job.begin.shard,
            increments: (request.job.begin.subset || request.job.begin.tracked).then(HashSet::new),
            threads: None,
            open: HashMap::new(),
            has_begun: false,
            folded: HashSet::new(),
            wait: request.args.wait,
            is_untrusted: request.job.begin.unsealed && !request.args.allow_unsealed,
            held,
            prepared: Prepared::default(),
            dry_run: DryRun::default(),
            shelf,
            listed: request.job.begin.listed.values().cloned().collect(),
            inside: Vec::new(),
        })
    }

    fn threads(&mut self) -> Result<&mut Threads> {
        let threads = match self.threads.take() {
            Some(threads) => threads,
            None => {
                let place = self.uploader.place();
                let (root, only_name): (String, Option<String>) = match path::split(&place.location.path) {
                    _ if place.is_directory()? => (path::as_directory(&place.location.path), None),
                    (root, name) => (root.into(), Some(name.into())),
                };
                if only_name.is_none() {
                    let real = place.real_directory(&root);
                    let below = self.listed.iter().filter_map(|source| real.strip_prefix(source.as_str()));
                    self.inside = below.filter(|below| !below.is_empty()).map(String::from).collect();
                }
                let Self { mode, is_dry_run, .. } = *self;
                if self.shelf.is_some() && only_name.is_none() && matches!(mode, Mode::Append | Mode::Fail) {
                    usage!(
                        "--resume sends the files since its last checkpoint again, which --mode {mode} would not \
                         take; give --mode replace or --mode skip"
                    );
                }
                if let Some(shelf) = self.shelf.clone().filter(|shelf| shelf.resumed.is_none()) {
                    super::release(shelf, place)?;
                }
                let kept = self.shelf.clone().map(Kept::load).transpose()?.map(Arc::new);
                let (names, published) = Default::default();
                let turn = Turn::new(&self.uploader, &root, only_name.as_deref(), self.shard, self.wait);
                let copier = Copier {
                    uploader: self.uploader.clone(),
                    root,
                    mode,
                    scope: self.scope,
                    is_dry_run,
                    has_only_copies: self.has_only_copies,
                    names,
                    published,
                    turn,
                    kept,
                };
                Threads::start(copier, only_name, self.workers)?
            }
        };
        Ok(self.threads.insert(threads))
    }

    fn begin(&mut self, head: FileHead) -> Result<()> {
        if record::is_record(&head.path) && self.threads()?.only_name.is_some() {
            self.open.insert(
                head.id,
                Open { path: head.path, name: String::new(), size: None, body: Body::Unwanted },
            );
            return Ok(());
        }
        self.threads()?;
        if let Some(folder) = self.inside.iter().find(|folder| head.path.starts_with(folder.as_str())) {
            usage!(
                "the source includes the files in {}, which would be copied into it again; \
                 give cdm-read --exclude '{folder}**', or write outside the source",
                self.target()
            );
        }
        let has_twin = !self.folded.insert(xxh3_64(head.path.to_lowercase().as_bytes())) && !self.is_dry_run;
        let (target, mode, is_first) =
            (self.target(), self.mode, !std::mem::replace(&mut self.has_begun, true));
        let compare = (mode == Mode::Skip).then_some(self.compare);
        let spares_earlier = self.has_only_copies && head.tracked;
        let threads = self.threads()?;
        if threads.only_name.is_some() && !is_first {
            usage!("{target} names one file, but the stream has several; end it with / to name a directory");
        }
        let name = threads.only_name.clone().unwrap_or_else(|| head.path.clone());
        let body = match (
            path::check(&name),
            head.mtime.as_deref().map(DateTime::parse_from_rfc3339).transpose(),
        ) {
            (Err(reason), _) => Body::Refused(reason),
            (_, Err(_)) => Body::Refused("its mtime is not in RFC 3339 form"),
            _ if temporary::is_temporary(&name) => {
                Body::Refused("names like that are kept for temporary files")
            }
            _ if mode != Mode::Append && !threads.copier.claim(&name) => Body::Refused(
                "an earlier file or sidecar of this run has the same name; --mode append keeps both",
            ),
            _ if has_twin && threads.copier.overwrites() && threads.copier.turn.ignores_case()? => {
                Body::Refused(
                    "an earlier file's name differs only in case, which the target ignores; --mode append keeps both",
                )
            }
            (_, Ok(mtime)) => {
                // Only the end of the stream shows that a named file is the only one.
                let hold = head.hold || threads.only_name.is_some();
                let mtime: Option<SystemTime> = mtime.map(Into::into);
                let store = threads.copier.uploader.place().capabilities();
                let doubtful =
                    mtime.filter(|_| head.fresh).and_then(|time| compare::doubtful_time(time, &store));
                let changed = head.changed.and_then(|time| DateTime::parse_from_rfc3339(&time).ok());
                let compare = compare.map(|compare| Compare { md5: compare.md5 || head.tracked, ..compare });
                Body::Gathering(
                    Incoming {
                        name: name.clone(),
                        size: head.size,
                        from: head.from,
                        mtime,
                        stamp: doubtful.or(mtime),
                        changed: changed.map(Into::into),
                        mode: head.mode,
                        headers: head.headers,
                        hold,
                        compare,
                        spares_earlier,
                    },
                    Vec::new(),
                )
            }
        };
        self.open.insert(head.id, Open { path: head.path, name, size: head.size, body });
        Ok(())
    }

    fn add(&mut self, id: u64, mut data: Vec<u8>) -> Result<()> {
        let Some(mut open) = self.open.remove(&id) else { fail!("data for file {id}, which is not open") };
        open.body = match open.body {
            Body::Gathering(file, mut gathered) => {
                if gathered.is_empty() {
                    gathered = data
                } else {
                    gathered.append(&mut data)
                }
                if gathered.len() <= SMALL_BYTES && file.from == 0
                    || record::is_record(&file.name) && gathered.len() as u64 <= record::MAX_BYTES
                {
                    Body::Gathering(file, gathered)
                } else {
                    let (sender, pieces) = bounded(CHUNKS_AHEAD);
                    _ = sender.send(Piece::Data(gathered));
                    self.threads()?
                        .run_alone(Box::new(move |copier| copier.deliver_flowing(file, &pieces)))?;
                    Body::Flowing(sender)
                }
            }
            // A thread that has failed reports why by itself.
            Body::Flowing(sender) => {
                _ = sender.send(Piece::Data(data));
                Body::Flowing(sender)
            }
            refused => refused,
        };
        self.open.insert(id, open);
        Ok(())
    }

    fn end(&mut self, eof: Eof, out: &mut Downstream<'_>) -> Result<()> {
        let Some(open) = self.open.remove(&eof.id) else {
            fail!("the end of file {}, which is not open", eof.id)
        };
        if let Some(records) = eof.records
            && !sidecar::is_schema(&open.path)
        {
            self.watch_records(&open.name, records)?;
        }
        let is_misdeclared = open.size.is_some_and(|size| size != eof.size);
        let reason = match open.body {
            Body::Refused(reason) => reason,
            Body::Gathering(file, _) if file.from > 0 => "it ends where an earlier run left off",
            _ if is_misdeclared => "its size is not the one that its file line gives",
            Body::Unwanted => {
                self.prepared.skipped += eof.weight();
                return Ok(());
            }
            // It joins the record that the target may have. One that is encrypted is a file like any other.
            Body::Gathering(file, data)
                if record::is_record(&file.name)
                    && let Ok(record) = Record::parse(&data) =>
            {
                let count = if self.mode == Mode::Skip {
                    &mut self.prepared.skipped
                } else {
                    &mut self.prepared.written
                };
                *count += eof.weight();
                let (directory, copier) = (path::split(&file.name).0, &self.threads()?.copier);
                refresh::foresee(copier, &copier.path(directory), &record)?;
                self.held.records.push((directory.into(), record, file.stamp));
                return Ok(());
            }
            Body::Gathering(file, data) => {
                self.threads()?.run(Box::new(move |copier| copier.deliver_whole(file, &data, &eof)));
                return Ok(());
            }
            Body::Flowing(sender) => {
                _ = sender.send(Piece::End(eof));
                return Ok(());
            }
        };
        self.held.arrivals.note_rejected(&open.name);
        self.uploader.log(&open.path, &Content::default(), "rejected")?;
        out(Item::Reject(reject(&open.path, &eof, reason)))
    }

    /// A file of records is under the same guards as if this stage had made it.
    fn watch_records(&mut self, name: &str, records: u64) -> Result<()> {
        if matches!(self.mode, Mode::Replace | Mode::Skip) {
            let (shard, copier) = (self.shard, &self.threads()?.copier);
            let is_own_part = PartName::parse(path::split(name).1).is_some_and(|part| part.shard == shard);
            if !is_own_part {
                guards::before_overwriting(shard, &copier.path(name), &copier.show(name))?;
            }
            let identity = copier.uploader.place().identity(&copier.root) + name;
            self.prepared.overwrites.push(identity);
            self.held.made_of_records.push((name.into(), records));
            if let Some(names) = &mut self.increments {
                names.insert(name.into());
            }
        }
        Ok(())
    }

    fn collect(&mut self, out: &mut Downstream<'_>) -> Result<()> {
        let Some(threads) = &self.threads else { return Ok(()) };
        let is_increment = |name: &str| self.increments.as_ref().is_some_and(|names| names.contains(name));
        let named_file = |name: &str| Some(Replaced::NamedFile(threads.copier.show(name)));
        for outcome in threads.outcomes.try_iter() {
            match outcome? {
                Outcome::Written { weight, held } => {
                    self.prepared.written += weight;
                    if let Some(name) = held.as_ref().map(|finished| finished.name())
                        && is_increment(name)
                        && threads.copier.exists(name)?
                    {
                        self.prepared.replaced = named_file(name);
                    }
                    self.held.files.extend(held.map(|finished| *finished));
                }
                Outcome::Planned { weight, size, name, replaces } => {
                    self.prepared.written += weight;
                    if replaces && is_increment(&name) {
                        self.prepared.replaced = named_file(&name);
                    }
                    let DryRun { lines, files, bytes, replaced, .. } = &mut self.dry_run;
                    (*files, *bytes, *replaced) =
                        (*files + 1, *bytes + size, *replaced + u64::from(replaces));
                    if lines.len() < PLAN_LINES {
                        lines.push(format!(
                            "{} {}",
                            if replaces { "replace" } else { "create" },
                            threads.copier.show(&name)
                        ));
                    }
                }
                Outcome::Skipped { weight } => {
                    self.prepared.skipped += weight;
                    self.dry_run.skipped += 1;
                }
                Outcome::Rejected(reject) => {
                    self.held.arrivals.note_rejected(reject.source.as_deref().unwrap_or_default());
                    out(Item::Reject(reject))?;
                }
                Outcome::Cancelled => {}
            }
        }
        Ok(())
    }
}

fn target_of(uploader: &Uploader) -> String {
    // With its endpoint, since two object stores may each have a bucket of that name.
    let location = &uploader.place().location;
    if location.is_local() { location.to_string() } else { location.identity() }
}

impl Sink for CopySink {
    fn target(&self) -> String {
        target_of(&self.uploader)
    }

    fn effects(&self) -> Effects {
        let repeat_is_harmless = matches!(self.mode, Mode::Replace | Mode::Skip);
        let deletes = if self.held.has_parts() { Deletes::BoundedOwnShare } else { Deletes::Nothing };
        Effects { deletes, repeat_is_harmless, is_atomic: false }
    }

    fn write(&mut self, item: Item, out: &mut Downstream<'_>) -> Result<()> {
        match item {
            Item::File(head) => self.begin(head)?,
            Item::Chunk(chunk) => self.add(chunk.id, chunk.data)?,
            Item::Eof(eof) => self.end(eof, out)?,
            Item::Reject(reject) => {
                if let Some(open) = reject.id.and_then(|id| self.open.remove(&id)) {
                    self.held.arrivals.note_rejected(&open.name);
                    self.uploader.log(&open.path, &Content::default(), "rejected")?;
                }
            }
            Item::Table(_) | Item::Change(_) | Item::Records(_) => {
                fail!("the stream has both files and records; write them in separate jobs")
            }
            Item::Schema(_)
            | Item::Upcoming(_)
            | Item::State(_)
            | Item::Checkpoint(_)
            | Item::Unknown(_)
            | Item::Pause => {}
        }
        self.collect(out)
    }

    fn checkpoint(&mut self, _: &Checkpoint, out: &mut Downstream<'_>) -> Result<Prepared> {
        let (mut flowing, mut has_failed) = (0, false);
        for open in self.open.values() {
            match &open.body {
                Body::Flowing(sender) => {
                    let (answer, answered) = bounded(1);
                    _ = sender.send(Piece::Checkpoint(answer));
                    // A message that is left in the channel would hold the answer's sender for ever.
                    while let Err(error) = answered.recv_timeout(Duration::from_millis(50)) {
                        interrupt::check()?;
                        if error.is_disconnected() || self.threads.as_ref().is_some_and(Threads::has_failed) {
                            has_failed = true;
                            break;
                        }
                    }
                    flowing += 1;
                }
                Body::Gathering(..) => fail!("a checkpoint stands near the start of {:?}", open.path),
                Body::Refused(_) | Body::Unwanted => {}
            }
        }
        if has_failed {
            self.open.clear();
            flowing = 0;
        }
        self.threads.as_ref().map_or(Ok(()), |threads| threads.settle(flowing))?;
        self.collect(out)?;
        if has_failed {
            fail!("a file could not be kept");
        }
        if !(self.held.files.is_empty() && self.held.records.is_empty()) {
            usage!(
                "{} names one file, but the stream has several; end it with / to name a directory",
                self.target()
            );
        }
        self.uploader.close()?;
        Ok(Prepared { written: self.prepared.written, skipped: self.prepared.skipped, ..Prepared::default() })
    }

    fn prepare(&mut self, out: &mut Downstream<'_>) -> Result<Prepared> {
        if let Some(threads) = &mut self.threads {
            threads.wait();
        }
        interrupt::check()?;
        self.collect(out)?;
        if let Some(Threads { copier, only_name, .. }) = &self.threads {
            self.held.hand_over(copier, only_name.is_some(), &mut self.prepared)?;
        }
        let removed = match &self.prepared.replaced {
            Some(Replaced::Part(name)) => Some(name),
            _ => self.held.outdated.first(),
        };
        if let Some(name) = removed
            && self.is_untrusted
        {
            fail!(
                "refusing to remove {name}: the stream is unsealed, so its producer may have died halfway; --allow-unsealed trusts it"
            );
        }
        Ok(self.prepared.clone())
    }

    fn commit(&mut self) -> Result<()> {
        match &self.threads {
            Some(threads) => threads.copier.turn.commit().run()?,
            None => self.uploader.close()?,
        }
        if !self.held.outdated.is_empty() {
            let files = count(self.held.outdated.len() as u64, "file");
            cdm_stage::messages::note(format_args!("removed {files} that the source has replaced"));
        }
        if let Some(shelf) = self.shelf.clone() {
            super::release(shelf, self.uploader.place()).unwrap_or_else(cdm_stage::messages::warn);
        }
        Ok(())
    }

    fn plan(&mut self) -> Result<String> {
        let DryRun { mut lines, files, bytes, replaced, skipped } = std::mem::take(&mut self.dry_run);
        lines.sort();
        if files > lines.len() as u64 {
            lines.push(format!("and {} more", files - lines.len() as u64));
        }
        lines.extend(self.held.outdated.iter().map(|name| format!("remove {name}")));
        let (files, bytes, target) = (count(files, "file"), count(bytes, "byte"), self.target());
        lines.push(format!(
            "would write {files} ({bytes}) to {target}, replacing {replaced} and skipping {skipped}"
        ));
        Ok(lines.join("\n"))
    }

    fn abort(&mut self) -> Option<String> {
        self.open.clear();
        self.held = Held::default();
        let mut threads = self.threads.take()?;
        threads.wait();
        let committed = threads.copier.turn.commit().abort();
        let published = threads.copier.published.load(Ordering::Relaxed);
        if published == 0 && committed.is_none() {
            return None;
        }
        // The failure that led here is the one to report.
        _ = self.uploader.close();
        let published = (published > 0).then(|| count(published, "file"));
        Some(Vec::from_iter(published.into_iter().chain(committed)).join(", and "))
    }
}

impl Drop for CopySink {
    fn drop(&mut self) {
        self.open.clear();
        if let Some(threads) = &mut self.threads {
            threads.wait();
        }
    }
}
