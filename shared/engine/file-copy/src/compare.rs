//! Decides whether a file that is already at a target is the same as its source.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cdm_base::Result;
use cdm_files::{Capabilities, Entry, EntryKind, Mtimes};
use clap::ValueEnum;

use crate::{Place, md5};

const SECOND: Duration = Duration::from_secs(1);
/// How far a server's clock may be behind that of the target.
const CLOCK_LAG: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Aspect {
    Size,
    Mtime,
    Md5,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Compare {
    pub size: bool,
    pub mtime: bool,
    pub md5: bool,
    /// The user has not said what to trust, so the content decides wherever the times cannot.
    pub is_default: bool,
}

/// What is known of a source file without reading it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Original {
    pub size: Option<u64>,
    pub mtime: Option<SystemTime>,
    /// Its content was written no later than this, whatever `mtime` was set to.
    pub changed: Option<SystemTime>,
    /// It may have been rewritten within the second that its copy's time stands for.
    pub may_share_a_second: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Same,
    Different,
    /// The content decides.
    Unsure,
}

impl Compare {
    pub fn new(aspects: &[Aspect]) -> Self {
        let is_default = aspects.is_empty();
        let aspects = if is_default { &[Aspect::Size, Aspect::Mtime] } else { aspects };
        let has = |aspect| aspects.contains(&aspect);
        let (mtime, md5) = (has(Aspect::Mtime), has(Aspect::Md5));
        Self { size: has(Aspect::Size) || md5, mtime, md5, is_default }
    }

    /// What is not known counts as changed.
    pub fn judge(self, source: Original, copy: &Entry, store: &Capabilities) -> Verdict {
        if copy.kind != EntryKind::File || self.size && (source.size.is_none() || source.size != copy.size) {
            return Verdict::Different;
        }
        match if self.mtime { self.judge_times(source, copy, store) } else { Verdict::Same } {
            Verdict::Same if self.md5 => Verdict::Unsure,
            verdict => verdict,
        }
    }

    fn judge_times(self, source: Original, copy: &Entry, store: &Capabilities) -> Verdict {
        let Some(mtime) = source.mtime else { return Verdict::Different };
        let (kept, step) = match store.mtimes {
            Mtimes::Kept => (copy.mtime, store.mtime_step),
            Mtimes::Metadata => (copy.original_mtime, stored_step(copy.original_mtime)),
            Mtimes::Lost => (None, store.mtime_step),
        };
        if kept.is_some() && kept == doubtful_time(mtime, store) {
            return Verdict::Unsure;
        }
        // That a copy is newer proves nothing: the source may have been replaced by an older file.
        let Some(kept) = kept else { return Verdict::Unsure };
        if kept.duration_since(mtime).unwrap_or_else(|earlier| earlier.duration()) >= step {
            return Verdict::Different;
        }
        let made = if store.mtimes == Mtimes::Kept { copy.changed } else { copy.mtime };
        let is_uncertain = match source.changed.zip(made) {
            // A whole second is a server's estimate, by its own clock.
            Some((changed, made)) if source.may_share_a_second && stored_step(Some(changed)) >= SECOND => {
                made.duration_since(changed).ok().is_none_or(|later| later <= CLOCK_LAG)
            }
            Some((changed, made)) => changed >= made,
            None => source.may_share_a_second && (step >= SECOND || stored_step(Some(mtime)) >= SECOND),
        };
        if is_uncertain && self.is_default { Verdict::Unsure } else { Verdict::Same }
    }
}

/// The time for the copy of a file that may yet change within the second of its `mtime`. It is as near as the
/// store allows, and never passes for the source's. `None` where both sides would show such a change.
pub(super) fn doubtful_time(mtime: SystemTime, store: &Capabilities) -> Option<SystemTime> {
    let second = whole_second(mtime)?;
    if store.mtimes == Mtimes::Kept && store.mtime_step >= SECOND {
        return second.checked_sub(SECOND);
    }
    mtime.checked_add(Duration::from_millis(1)).filter(|_| second == mtime)
}

pub(super) fn whole_second(time: SystemTime) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_secs(time.duration_since(UNIX_EPOCH).ok()?.as_secs()))
}

/// The precision that a time seems to have been kept with.
fn stored_step(time: Option<SystemTime>) -> Duration {
    match time.and_then(|time| time.duration_since(UNIX_EPOCH).ok()) {
        Some(time) if time.subsec_nanos() > 0 => Duration::from_micros(1),
        _ => SECOND,
    }
}

/// Whether the copy has this MD5. An ETag that is the sum saves reading it.
pub(super) fn has_content(place: &Place, path: &str, copy: &Entry, sum: &str) -> Result<bool> {
    let is_tagged =
        place.capabilities().flat && copy.version.as_ref().is_some_and(|tag| tag.eq_ignore_ascii_case(sum));
    Ok(is_tagged || md5::of_file(place, path, copy.size)? == sum)
}
