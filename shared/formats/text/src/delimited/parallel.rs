//! Reads the ordinary rows of a delimited file in runs, which threads can share.

use cdm_base::Result;
use cdm_stream::Delimited;

use super::body::Body;
use super::split::{Split, Splitter};
use crate::input::{TextInput, count_lines};
use crate::rows::{Cells, Progress, RowSink, SHARE_BYTES, Share, ShareFormat};

/// Threads are started for each round, so a round must be long beside that.
const SHARES_PER_THREAD: usize = 8;

/// The rows that mean the same wherever they are.
pub(super) struct OrdinaryRows<'a> {
    pub splitter: &'a Splitter,
    pub body: &'a Body,
    /// Set if lines can become records unsplit.
    pub whole: Option<&'a Delimited>,
}

impl OrdinaryRows<'_> {
    /// Consumes as many as are at hand, if they are enough to share.
    pub fn round(&self, input: &mut TextInput, sink: &mut impl RowSink) -> Result<()> {
        input.gather(sink.threads() * SHARES_PER_THREAD * SHARE_BYTES)?;
        let shares = self.cut(input.text(), input.line);
        if shares.len() > 1 {
            let Progress { bytes, lines } = sink.shares(self, &shares)?;
            input.consume(bytes, lines);
        }
        Ok(())
    }

    /// Consumes those that are at hand, on this thread.
    pub fn run(&self, input: &mut TextInput, sink: &mut impl RowSink) -> Result<()> {
        let share = Share { text: input.text(), first_line: input.line, lines: 0 };
        let Progress { bytes, lines } = self.scan_share(&share, sink)?;
        input.consume(bytes, lines);
        Ok(())
    }

    fn cut<'t>(&self, mut rest: &'t str, mut first_line: u64) -> Vec<Share<'t>> {
        let mut shares = Vec::new();
        while let Some(end) = self.likely_row_end(rest.as_bytes()) {
            let (text, after) = rest.split_at(end);
            let lines = count_lines(text.as_bytes());
            shares.push(Share { text, first_line, lines });
            (rest, first_line) = (after, first_line + lines);
        }
        shares
    }

    /// The first line end, a share from the start, that an even number of quotes precedes.
    fn likely_row_end(&self, bytes: &[u8]) -> Option<usize> {
        let quotes = |bytes: &[u8]| match self.splitter.dialect.quote {
            Some(quote) => memchr::memchr_iter(quote, bytes).count(),
            None => 0,
        };
        let ends = memchr::memchr_iter(b'\n', bytes.get(SHARE_BYTES..)?).map(|at| SHARE_BYTES + at + 1);
        let (mut counted, mut count) = (0, 0);
        let mut first = None;
        for end in ends {
            count += quotes(&bytes[counted..end]);
            counted = end;
            if count % 2 == 0 {
                return Some(end);
            }
            // No quoted field is likely to be so long: the odd quote is an inch sign or the like.
            if end > *first.get_or_insert(end) + SHARE_BYTES {
                return first;
            }
        }
        None
    }
}

impl ShareFormat for OrdinaryRows<'_> {
    fn scan_share(&self, share: &Share, sink: &mut impl RowSink) -> Result<Progress> {
        let (mut done, mut cells) = (Progress::default(), Cells::default());
        while done.bytes < share.text.len() {
            let text = &share.text[done.bytes..];
            let (line, mut whole) = (share.first_line + done.lines, self.whole);
            if let Some(format) = whole.take_if(|format| self.body.starts_ordinary(text, format.delimiter()))
                && let Some(taken) = sink.line(line, text, format)?
            {
                done = Progress { bytes: done.bytes + taken.bytes, lines: done.lines + taken.lines };
                continue;
            }
            let extent = match self.splitter.split(text, false, &mut cells) {
                Split::Comment(extent) => extent,
                Split::Record(extent) if self.body.is_ordinary(&text[..extent.length], &cells) => {
                    if whole.map(|format| sink.line(line, text, format)).transpose()?.flatten().is_none() {
                        sink.row(line, &text[..extent.length], &cells)?;
                    }
                    extent
                }
                _ => break,
            };
            done = Progress { bytes: done.bytes + extent.next, lines: done.lines + extent.lines };
        }
        Ok(done)
    }
}
