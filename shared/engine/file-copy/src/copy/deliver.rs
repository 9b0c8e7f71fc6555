//! Puts one file of the stream at the target, as the mode says. Runs on many threads.

use std::collections::HashSet;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use cdm_base::retry::retry;
use cdm_base::workers::lock;
use cdm_base::{Error, Mode, ReplaceScope, Result, fail};
use cdm_files::{Entry, EntryKind, Headers, NewFile, Publish, path};
use cdm_stage::messages;
use cdm_stream::{Eof, Reject};
use crossbeam_channel::{Receiver, Sender};
use xxhash_rust::xxh3::xxh3_64;

use super::kept::Kept;
use super::turn::Turn;
use crate::compare::{self, Compare, Original, Verdict};
use crate::uploader::Content;
use crate::{Finished, Uploader, md5};

pub(super) struct Incoming {
    pub name: String,
    pub size: Option<u64>,
    /// An earlier run has kept the bytes before this offset.
    pub from: u64,
    pub mtime: Option<SystemTime>,
    /// The time that its copy gets.
    pub stamp: Option<SystemTime>,
    pub changed: Option<SystemTime>,
    pub mode: Option<u32>,
    pub headers: Box<Headers>,
    pub hold: bool,
    /// For `--mode skip`.
    pub compare: Option<Compare>,
    /// A file that has its name may be the only copy of an earlier delivery.
    pub spares_earlier: bool,
}

pub(super) enum Piece {
    Data(Vec<u8>),
    /// Asks for the content so far to be kept, and for an answer when it is.
    Checkpoint(Sender<()>),
    End(Eof),
}

pub(super) enum Outcome {
    Written {
        weight: u64,
        held: Option<Box<Finished>>,
    },
    /// Under `--dry-run`.
    Planned {
        weight: u64,
        size: u64,
        name: String,
        replaces: bool,
    },
    Skipped {
        weight: u64,
    },
    Rejected(Box<Reject>),
    /// An earlier stage took the file back.
    Cancelled,
}

pub(super) struct Copier {
    pub uploader: Uploader,
    pub root: String,
    pub mode: Mode,
    pub scope: Option<ReplaceScope>,
    pub is_dry_run: bool,
    /// Earlier runs have deleted the sources of the target's files.
    pub has_only_copies: bool,
    /// Hashes of the names that this run has used.
    pub names: Mutex<HashSet<u64>>,
    pub published: AtomicU64,
    pub turn: Turn,
    /// Under `--resume`.
    pub kept: Option<Arc<Kept>>,
}

impl Copier {
    /// Takes a name, and that of its sidecar, for this run. False if an earlier file has either.
    pub fn claim(&self, name: &str) -> bool {
        let sidecar = self.uploader.has_sidecars_beside().then(|| format!("{name}{}", md5::SUFFIX));
        let wanted = [Some(name), sidecar.as_deref()].map(|name| name.map(|name| xxh3_64(name.as_bytes())));
        let mut names = lock(&self.names);
        let is_free = wanted.iter().flatten().all(|hash| !names.contains(hash));
        if is_free {
            names.extend(wanted.iter().flatten());
        }
        is_free
    }

    pub fn has_claimed(&self, name: &str) -> bool {
        lock(&self.names).contains(&xxh3_64(name.as_bytes()))
    }

    /// For a file that is in memory, and so can be sent again after a dropped connection.
    pub fn deliver_whole(&self, mut file: Incoming, data: &[u8], eof: &Eof) -> Result<Outcome> {
        file.size = Some(eof.size);
        self.take_turn(&file, true)?;
        let (verdict, copy) = self.judge(&file)?;
        let earlier = self.earlier_delivery(&file)?;
        let is_compared = verdict == Verdict::Unsure || earlier.is_some();
        let wants_md5 = self.uploader.wants_md5() || is_compared || eof.md5.is_some();
        let content = Content {
            size: eof.size,
            md5: wants_md5.then(|| md5::of_bytes(data)),
            source_md5: eof.md5.clone(),
        };
        if content.is_damaged() {
            return self.reject_damaged(&file, &content, eof);
        }
        self.choose_name(&mut file)?;
        if self.is_unchanged(&file, verdict, &copy, &content)? {
            return self.skip(&file, &content, eof);
        }
        self.spare(&file, earlier.as_ref(), &content)?;
        if self.is_dry_run {
            return self.plan(file, eof);
        }
        if file.hold {
            self.check_free(&file)?;
            let mut finished = retry(|| {
                let mut outgoing = self.uploader.stage(&self.new_file(&file)?)?;
                outgoing.write_all(data)?;
                outgoing.finish()
            })?;
            finished.content = content;
            return Ok(Outcome::Written { weight: eof.weight(), held: Some(Box::new(finished)) });
        }
        if !self.uploader.place().put(&self.new_file(&file)?, data, self.how())? {
            return Err(self.taken(&file.name));
        }
        self.count_published(&file.name);
        self.uploader.write_sidecar(&self.root, &file.name, &content)?;
        self.uploader.log(&file.name, &content, "written")?;
        Ok(Outcome::Written { weight: eof.weight(), held: None })
    }

    pub fn deliver_flowing(&self, mut file: Incoming, pieces: &Receiver<Piece>) -> Result<Outcome> {
        self.take_turn(&file, false)?;
        self.choose_name(&mut file)?;
        self.check_free(&file)?;
        // If only the whole content can decide whether to write the file, it is staged until then.
        let (mut verdict, mut copy) = self.judge(&file)?;
        let is_unsized = file.compare.is_some() && file.size.is_none();
        if file.from > 0 && verdict == Verdict::Unsure {
            verdict = Verdict::Different;
        }
        let mut outgoing = match &self.kept {
            _ if verdict == Verdict::Same || self.is_dry_run => None,
            _ if file.from == 0 => Some(self.uploader.stage(&self.new_file(&file)?)?),
            None => fail!("the stream has only the end of {:?}, and no state to find the rest by", file.name),
            Some(kept) => match kept.take_up(&self.uploader, &self.new_file(&file)?, file.from)? {
                None => return self.pass_over(kept, &file, pieces),
                outgoing => outgoing,
            },
        };
        let is_summed_by_outlet = outgoing.is_some() && self.uploader.wants_md5();
        let earlier = self.earlier_delivery(&file)?;
        let is_compared = verdict == Verdict::Unsure || earlier.is_some();
        let wants_md5 = self.uploader.wants_md5() || is_compared || is_unsized;
        let mut sum = (wants_md5 && !is_summed_by_outlet && file.from == 0).then(md5::Sum::default);
        let eof = loop {
            match pieces.recv() {
                Ok(Piece::Data(data)) => {
                    sum.iter_mut().for_each(|sum| sum.add(&data));
                    outgoing.iter_mut().try_for_each(|outgoing| outgoing.write_all(&data))?;
                }
                Ok(Piece::Checkpoint(answer)) => {
                    if let Some(kept) = &self.kept {
                        let keep = |outgoing| kept.keep(&self.uploader, &self.new_file(&file)?, outgoing);
                        outgoing = outgoing.map(keep).transpose()?;
                    }
                    _ = answer.send(());
                }
                Ok(Piece::End(eof)) => break eof,
                Err(_) => return Ok(Outcome::Cancelled),
            }
        };
        let finished = outgoing.map(|outgoing| outgoing.finish()).transpose()?;
        let md5 = sum.map(md5::Sum::hex).or_else(|| finished.as_ref()?.content.md5.clone());
        let content = Content { size: eof.size, md5, source_md5: eof.md5.clone() };
        if content.is_damaged() {
            return self.reject_damaged(&file, &content, &eof);
        }
        file.size = Some(eof.size);
        if is_unsized {
            (verdict, copy) = self.judge(&file)?;
        }
        if self.is_unchanged(&file, verdict, &copy, &content)? {
            return self.skip(&file, &content, &eof);
        }
        self.spare(&file, earlier.as_ref(), &content)?;
        let Some(mut finished) = finished else { return self.plan(file, &eof) };
        finished.content = content;
        if !file.hold {
            self.take_turn(&file, true)?;
            self.publish(&mut finished)?;
        }
        Ok(Outcome::Written { weight: eof.weight(), held: file.hold.then(|| Box::new(finished)) })
    }

    /// For a file whose kept part is gone. The run that kept it may have published it before its next checkpoint.
    fn pass_over(&self, kept: &Kept, file: &Incoming, pieces: &Receiver<Piece>) -> Result<Outcome> {
        let (place, &Incoming { size, mtime, changed, .. }) = (self.uploader.place(), file);
        let source = Original { size, mtime, changed, may_share_a_second: true };
        let judge = |copy: Entry| Compare::new(&[]).judge(source, &copy, &place.capabilities());
        if place.stat(&self.path(&file.name))?.map(judge).is_none_or(|verdict| verdict == Verdict::Different)
        {
            return Err(kept.lost(&file.name));
        }
        for piece in pieces {
            match piece {
                Piece::Data(_) => {}
                Piece::Checkpoint(answer) => _ = answer.send(()),
                Piece::End(eof) => {
                    if self.uploader.wants_md5() {
                        let md5 = Some(md5::of_file(place, &self.path(&file.name), size)?);
                        self.uploader.write_sidecar(
                            &self.root,
                            &file.name,
                            &Content { md5, ..Content::default() },
                        )?;
                    }
                    return Ok(Outcome::Written { weight: eof.weight(), held: None });
                }
            }
        }
        Ok(Outcome::Cancelled)
    }

    fn take_turn(&self, file: &Incoming, is_whole: bool) -> Result<()> {
        let goes_by_the_target = matches!(self.mode, Mode::Append | Mode::Skip);
        if !self.is_dry_run && (goes_by_the_target || is_whole && !file.hold) {
            self.turn.take_for(&file.name)
        } else {
            Ok(())
        }
    }

    fn publish(&self, finished: &mut Finished) -> Result<()> {
        let outcome = finished.publish(self.how());
        if finished.is_published() {
            self.count_published(finished.name());
        }
        if outcome? { Ok(()) } else { Err(self.taken(finished.name())) }
    }

    pub fn show(&self, name: &str) -> String {
        self.uploader.place().show(&self.path(name))
    }

    fn count_published(&self, name: &str) {
        self.published.fetch_add(1, Ordering::Relaxed);
        messages::verbose(format_args!("wrote {}", self.show(name)));
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}{name}", self.root)
    }

    pub fn exists(&self, name: &str) -> Result<bool> {
        Ok(self.uploader.place().stat(&self.path(name))?.is_some())
    }

    fn new_file<'a>(&'a self, file: &'a Incoming) -> Result<NewFile<'a>> {
        let Incoming { size, stamp: mtime, mode, .. } = *file;
        Ok(NewFile {
            size,
            mtime,
            mode,
            headers: Some(&file.headers),
            may_be_kept: self.kept.is_some(),
            ..self.uploader.new_file(&self.root, &file.name)?
        })
    }

    pub fn overwrites(&self) -> bool {
        !matches!(self.mode, Mode::Fail | Mode::Append)
    }

    fn how(&self) -> Publish {
        if self.overwrites() && self.turn.refusal().is_none() {
            Publish::Overwrite
        } else {
            Publish::IfAbsent
        }
    }

    pub fn taken(&self, name: &str) -> Error {
        if self.overwrites()
            && let Some(refusal) = self.turn.refusal()
        {
            return refusal.context(format!("overwriting {}", self.show(name)));
        }
        Error::failed(format!("{} exists, and --mode {} does not overwrite", self.show(name), self.mode))
    }

    /// Saves sending a file that publishing would refuse.
    fn check_free(&self, file: &Incoming) -> Result<()> {
        if self.mode == Mode::Fail && self.exists(&file.name)? { Err(self.taken(&file.name)) } else { Ok(()) }
    }

    fn choose_name(&self, file: &mut Incoming) -> Result<()> {
        if self.mode == Mode::Append {
            file.name = path::free_name(&file.name, |name| Ok(self.claim(name) && !self.exists(name)?))?;
        }
        Ok(())
    }

    /// Under `--mode skip`, compares a file with what has its name.
    fn judge(&self, file: &Incoming) -> Result<(Verdict, Entry)> {
        let place = self.uploader.place();
        if let Some(compare) = file.compare
            && let Some(copy) = place.stat(&self.path(&file.name))?
        {
            let Incoming { size, mtime, changed, .. } = *file;
            let source = Original { size, mtime, changed, may_share_a_second: true };
            return Ok((compare.judge(source, &copy, &place.capabilities()), copy));
        }
        Ok((Verdict::Different, Entry::default()))
    }

    fn earlier_delivery(&self, file: &Incoming) -> Result<Option<Entry>> {
        if !file.spares_earlier {
            return Ok(None);
        }
        match self.uploader.place().stat(&self.path(&file.name)) {
            Err(error) if error.is_temporary() => Err(error),
            // A drop box may not show what it holds.
            found => Ok(found.ok().flatten().filter(|entry| entry.kind == EntryKind::File)),
        }
    }

    /// Fails unless `earlier` is this very file, as after a run that failed. If it is encrypted, only its times tell.
    fn spare(&self, file: &Incoming, earlier: Option<&Entry>, content: &Content) -> Result<()> {
        let Some(earlier) = earlier else { return Ok(()) };
        let &Incoming { size, mtime, changed, .. } = file;
        let source = Original { size, mtime, changed, may_share_a_second: false };
        let verdict = match Compare::new(&[]).judge(source, earlier, &self.uploader.place().capabilities()) {
            Verdict::Different if earlier.size == size => Verdict::Unsure,
            verdict => verdict,
        };
        if !self.is_unchanged(file, verdict, earlier, content)? {
            return Err(cdm_commit::state::only_copy_refusal(&self.show(&file.name)));
        }
        Ok(())
    }

    fn is_unchanged(
        &self,
        file: &Incoming,
        verdict: Verdict,
        copy: &Entry,
        content: &Content,
    ) -> Result<bool> {
        match (verdict, &content.md5) {
            (Verdict::Unsure, Some(sum)) => {
                compare::has_content(self.uploader.place(), &self.path(&file.name), copy, sum)
            }
            _ => Ok(verdict == Verdict::Same),
        }
    }

    fn skip(&self, file: &Incoming, content: &Content, eof: &Eof) -> Result<Outcome> {
        if !self.is_dry_run {
            // An earlier run may have died between the file and its sidecar.
            self.uploader.restore_sidecar(&self.root, &file.name)?;
            self.uploader.log(&file.name, content, "skipped")?;
        }
        Ok(Outcome::Skipped { weight: eof.weight() })
    }

    fn plan(&self, file: Incoming, eof: &Eof) -> Result<Outcome> {
        let replaces = self.exists(&file.name)?;
        if replaces && self.how() == Publish::IfAbsent {
            return Err(self.taken(&file.name));
        }
        Ok(Outcome::Planned { weight: eof.weight(), size: eof.size, name: file.name, replaces })
    }

    fn reject_damaged(&self, file: &Incoming, content: &Content, eof: &Eof) -> Result<Outcome> {
        self.uploader.log(&file.name, content, "rejected")?;
        Ok(Outcome::Rejected(reject(&file.name, eof, "its MD5 is not the one that the stream gives")))
    }
}

pub(super) fn reject(name: &str, eof: &Eof, reason: &str) -> Box<Reject> {
    Box::new(Reject { records: eof.records, ..Reject::file(name, Some(eof.id), reason) })
}
