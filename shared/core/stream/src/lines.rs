//! Buffers input and offers it as whole lines.

use std::io::ErrorKind;
use std::time::Duration;

use cdm_base::{Context, Result, fail};

use crate::scan::WINDOW;
use crate::{BLOCK_BYTES, Feed, MAX_LINE_BYTES};

const READ_BYTES: usize = 2 * BLOCK_BYTES;

pub(crate) struct LineBuffer {
    feed: Box<dyn Feed + Send>,
    bytes: Vec<u8>,
    start: usize,
    /// `start..text_end` is whole lines of valid UTF-8.
    text_end: usize,
    /// `start..lines_end` is whole lines.
    lines_end: usize,
    filled: usize,
    pub at_end: bool,
    /// The input's last line had no line feed, and was given one.
    pub was_cut: bool,
}

impl LineBuffer {
    pub fn new(feed: Box<dyn Feed + Send>) -> Self {
        Self {
            feed,
            bytes: Vec::new(),
            start: 0,
            text_end: 0,
            lines_end: 0,
            filled: 0,
            at_end: false,
            was_cut: false,
        }
    }

    pub fn ready(&mut self, patience: Duration) -> Result<bool> {
        Ok(self.at_end || self.feed.ready(patience)?)
    }

    /// The whole lines that have been read and not consumed.
    pub fn lines(&self) -> &[u8] {
        &self.bytes[self.start..self.lines_end]
    }

    /// [`LineBuffer::lines`] up to the first that is not UTF-8.
    pub fn text(&mut self) -> &str {
        self.validate();
        self.validated()
    }

    /// The same, and its bytes with at least a [`WINDOW`] of others after them.
    pub fn padded_text(&mut self) -> (&str, &[u8]) {
        self.validate();
        (self.validated(), &self.bytes[self.start..])
    }

    fn validate(&mut self) {
        if self.text_end <= self.start {
            let lines = self.lines();
            let valid = simdutf8::compat::from_utf8(lines).map_or_else(|error| error.valid_up_to(), str::len);
            self.text_end = self.start + memchr::memrchr(b'\n', &lines[..valid]).map_or(0, |at| at + 1);
        }
    }

    fn validated(&self) -> &str {
        // SAFETY: `validate` has checked the range, and `consume` moves `start` only by whole characters.
        unsafe { std::str::from_utf8_unchecked(&self.bytes[self.start..self.text_end]) }
    }

    /// The next line, without its line feed.
    pub fn line(&self) -> &[u8] {
        let lines = self.lines();
        &lines[..memchr::memchr(b'\n', lines).unwrap_or(0)]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
        let splits_a_character = self.lines().first().is_some_and(|byte| byte & 0xc0 == 0x80);
        assert!(self.start >= self.text_end || !splits_a_character);
    }

    /// Reads once.
    pub fn fill(&mut self) -> Result<()> {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.filled, 0);
            self.filled -= self.start;
            self.lines_end -= self.start;
            (self.start, self.text_end) = (0, 0);
        }
        let end = self.filled + READ_BYTES;
        if self.bytes.len() < end + WINDOW {
            self.bytes.resize(end + WINDOW, 0);
        }
        let mut count = match self.feed.read(&mut self.bytes[self.filled..end]) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            result => result.context("cannot read the input")?,
        };
        self.at_end = count == 0;
        if self.at_end && self.filled > self.lines_end {
            (self.bytes[self.filled], count, self.was_cut) = (b'\n', 1, true);
        }
        let fresh = &self.bytes[self.filled..self.filled + count];
        if self.filled - self.lines_end + memchr::memchr(b'\n', fresh).unwrap_or(count) > MAX_LINE_BYTES {
            fail!("a line of the input is over the limit of {} MiB", MAX_LINE_BYTES >> 20);
        }
        if let Some(at) = memchr::memrchr(b'\n', fresh) {
            self.lines_end = self.filled + at + 1;
        }
        self.filled += count;
        Ok(())
    }
}
