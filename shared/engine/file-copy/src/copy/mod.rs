//! Files as they are: into the stream, and out of it.

mod deliver;
mod held;
mod kept;
mod list;
mod marks;
mod refresh;
mod sink;
mod source;
mod threads;
mod turn;

pub use kept::release;
pub use list::ListSource;
pub use sink::{CopyArgs, CopySink};
pub use source::BinarySource;

use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Datelike, SecondsFormat, TimeDelta};

/// `None` for a time that RFC 3339 cannot spell.
fn rfc3339(time: SystemTime) -> Option<String> {
    let offset = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => TimeDelta::from_std(after).ok()?,
        Err(before) => -TimeDelta::from_std(before.duration()).ok()?,
    };
    let time =
        DateTime::UNIX_EPOCH.checked_add_signed(offset).filter(|time| (1..=9999).contains(&time.year()))?;
    Some(time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}
