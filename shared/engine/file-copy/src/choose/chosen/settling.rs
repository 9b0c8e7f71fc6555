//! When a file's time can be trusted to show its next change.
//!
//! As in git, only a file that is read within the tick of its last change is in doubt. Either the read waits
//! for the tick to end, or the copy is told, and gets a time by which later runs know to compare its content.

use std::time::{Duration, SystemTime};

use cdm_base::{Result, interrupt};

use super::{Chosen, SMALL};
use crate::choose::sorter::to_nanos;
use crate::compare::whole_second;

/// The clock that stamps local files ticks no finer than this.
const SHORTEST_SETTLING: Duration = Duration::from_millis(10);
/// The longest wait for a file's clock to tick. With a coarser clock, the content is compared instead.
const LONGEST_SETTLING: Duration = Duration::from_secs(2);
/// How far a server's clock is taken to be off at most. FTP servers often give their local time.
const CLOCK_SKEW: Duration = Duration::from_secs(15 * 3600);
const MINUTE: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);
/// To compare a larger file at each later run would cost more than to wait for its second once.
const MOST_IN_DOUBT: u64 = 64 << 20;

fn is_whole_minute(time: SystemTime) -> bool {
    to_nanos(time) % MINUTE.as_nanos() as i128 == 0
}

impl Chosen {
    /// Its content was written no later than this, whatever its time was set to.
    pub fn changed(&self) -> Option<SystemTime> {
        self.entry.changed.or_else(|| {
            let (mtime, step) = (self.mtime()?, self.place().capabilities().mtime_step);
            // Some servers show no seconds.
            mtime.checked_add(if is_whole_minute(mtime) && self.entry.version.is_none() {
                MINUTE
            } else {
                step
            })
        })
    }

    /// Whether a change in a later second may have left its time as it was: that was set by hand, or its
    /// server shows no seconds.
    pub(in crate::choose) fn may_hide_a_change(&self) -> bool {
        match self.entry.changed {
            Some(changed) => Some(changed) != self.mtime(),
            None => {
                self.entry.version.is_none()
                    && self.mtime().is_some_and(is_whole_minute)
                    && self.root.server_time().is_none_or(is_whole_minute)
            }
        }
    }

    /// Waits, where it matters, until a further change is sure to show in the file's time.
    /// Returns whether that is so.
    pub(super) fn settle(&self) -> Result<bool> {
        let step = self.place().capabilities().mtime_step.max(self.reading.compared_step.unwrap_or_default());
        let step = step.clamp(SHORTEST_SETTLING, LONGEST_SETTLING);
        let is_compared_by_time = self.reading.compared_step.is_some() && self.entry.version.is_none();
        let age = match self.mtime().map(|mtime| mtime.elapsed()) {
            // By a clock that is behind, a file seems older than it is.
            Some(Ok(age)) if is_compared_by_time && age < CLOCK_SKEW => {
                age.min(self.reading.listed.elapsed())
            }
            Some(Ok(age)) => age,
            Some(Err(ahead)) if ahead.duration() < CLOCK_SKEW => self.reading.listed.elapsed(),
            _ => Duration::MAX,
        };
        let can_tell_anyway = self.entry.version.is_some() || self.size().is_some_and(|size| size <= SMALL);
        if age < step && self.reading.compared_step.is_none() && can_tell_anyway {
            return Ok(self.entry.version.is_some());
        }
        interrupt::sleep(step.saturating_sub(age)).map(|()| true)
    }

    /// Comes just before a copy reads it. Returns whether a later change may still have the same whole second.
    pub(crate) fn settle_for_copy(&self) -> Result<bool> {
        self.settle()?;
        let Some(second) = self.mtime().and_then(whole_second) else { return Ok(false) };
        let tick = SECOND + SHORTEST_SETTLING;
        // Its second had begun when it was listed, whatever the clocks say.
        let by_listing = tick.saturating_sub(self.reading.listed.elapsed());
        let by_clock = match second.elapsed() {
            Ok(age) => tick.saturating_sub(age).min(by_listing),
            Err(ahead) if ahead.duration() < CLOCK_SKEW => by_listing,
            Err(_) => Duration::ZERO,
        };
        if self.reading.compared_step >= Some(SECOND) || self.size() > Some(MOST_IN_DOUBT) {
            return interrupt::sleep(by_clock).map(|()| false);
        }
        let clock_may_lag = || {
            self.entry.version.is_none()
                && self.place().capabilities().mtime_step >= SECOND
                && second.elapsed().is_ok_and(|age| age < CLOCK_SKEW)
                && self.root.server_time().is_none_or(|reached| reached <= second)
        };
        Ok(!by_clock.is_zero() || !by_listing.is_zero() && clock_may_lag())
    }
}
