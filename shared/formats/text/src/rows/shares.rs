//! Reads several stretches of one file at once, and passes their records on in the file's order.
//!
//! Where a record starts is certain only once all before it have been read. So the start of a share is a
//! guess, and its records count only if the share before it ended exactly there.

use std::ops::ControlFlow;

use cdm_base::Result;
use cdm_format_api::Threads;
pub(crate) use cdm_stream::Taken as Progress;
use cdm_stream::{BLOCK_BYTES, Emitter};

use super::RowSink;

pub(crate) const SHARE_BYTES: usize = BLOCK_BYTES;

/// Whole lines of a file.
pub(crate) struct Share<'a> {
    pub text: &'a str,
    pub first_line: u64,
    pub lines: u64,
}

pub(crate) trait ShareFormat: Sync {
    /// Takes rows up to the first that is not whole, or whose meaning depends on other rows.
    fn scan_share(&self, share: &Share, sink: &mut impl RowSink) -> Result<Progress>;
}

pub(crate) fn read(
    shares: &[Share],
    threads: usize,
    out: &mut Emitter,
    scan: impl Fn(&Share, &mut Emitter) -> Result<Progress> + Sync,
) -> Result<Progress> {
    let mut total = Progress::default();
    Threads { count: threads.min(shares.len()), ahead: shares.len() }.in_order(
        shares.iter().map(Ok),
        out,
        |share, out| Ok((scan(share, out)?, Progress { bytes: share.text.len(), lines: share.lines })),
        |(read, whole)| {
            total = Progress { bytes: total.bytes + read.bytes, lines: total.lines + read.lines };
            if read == whole { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        },
    )?;
    Ok(total)
}
