//! Carries each record's source and line down the pipe, so that any stage can say where a bad one came from.
//!
//! Records are numbered on from the `line` of their `table` line. A `lines` line comes only where
//! the source changes or the numbers jump, as they do after a filter.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;

use serde::Deserialize;

use crate::{Batch, json, number};

#[derive(Debug, Deserialize)]
pub(crate) struct Lines {
    #[serde(default)]
    pub source: Option<Arc<str>>,
    /// Pairs of a first line and a number of records. The last run goes on for as long as records do.
    pub runs: VecDeque<u64>,
}

impl Lines {
    /// Reads the usual spelling, of which a filter's output has one for every batch.
    pub fn short(line: &str) -> Option<Self> {
        let mut rest = line.strip_prefix(r#"{"_cdm":"lines","runs":["#)?.as_bytes();
        let mut runs = VecDeque::with_capacity(rest.len() / 4);
        loop {
            let length = Some(number::digits_end(rest, 0))
                .filter(|&length| length == 1 || length > 1 && rest[0] != b'0')?;
            runs.push_back(match rest.first_chunk() {
                Some(&digits) if length <= 8 => number::short_value(digits, length),
                _ => str::from_utf8(&rest[..length]).ok()?.parse().ok()?,
            });
            rest = match &rest[length..] {
                [b',', more @ ..] => more,
                end => return (end == b"]}").then_some(Self { source: None, runs }),
            };
        }
    }
}

#[derive(Debug)]
pub(crate) struct Origin {
    pub source: Option<Arc<str>>,
    next: u64,
    left_in_run: u64,
    runs: VecDeque<u64>,
}

impl Origin {
    pub fn new(source: Option<Arc<str>>, first_line: u64) -> Self {
        Self { source, next: first_line, left_in_run: 0, runs: VecDeque::new() }
    }

    pub fn follow(&mut self, lines: Lines) {
        self.source = lines.source.or(self.source.take());
        (self.runs, self.left_in_run) = (lines.runs, 0);
    }

    #[inline]
    pub fn next_line(&mut self) -> u64 {
        if self.left_in_run == 0 {
            self.next = self.runs.pop_front().unwrap_or(self.next);
            self.left_in_run = self.runs.pop_front().unwrap_or(u64::MAX);
        }
        self.left_in_run = self.left_in_run.saturating_sub(1);
        let line = self.next;
        self.next = line.saturating_add(1);
        line
    }

    /// The `lines` line that a reader needs before `batch`, if any.
    pub fn announce(&mut self, batch: &Batch) -> Option<String> {
        let (first, last) = (batch.entries.first()?.line, batch.entries.last()?.line);
        let runs = || batch.entries.chunk_by(|a, b| a.line.wrapping_add(1) == b.line);
        let new_source = batch.source.as_ref().filter(|_| batch.source != self.source);
        let expected = std::mem::replace(&mut self.next, last.saturating_add(1));
        if new_source.is_none() && first == expected && runs().nth(1).is_none() {
            return None;
        }
        let mut line = String::from("{\"_cdm\":\"lines\",");
        if let Some(source) = new_source {
            _ = write!(line, "\"source\":{},", json::quote(source));
            self.source = Some(source.clone());
        }
        line.push_str("\"runs\":[");
        line.reserve(batch.len() * 4);
        for run in runs() {
            line.push_str(itoa::Buffer::new().format(run[0].line));
            line.push(',');
            match u8::try_from(run.len()) {
                Ok(digit @ ..10) => line.push(char::from(b'0' + digit)),
                _ => line.push_str(itoa::Buffer::new().format(run.len())),
            }
            line.push(',');
        }
        line.pop();
        Some(line + "]}\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spelling_is_read_as_any_other() {
        let lists = [
            "0",
            "2,8,11,18",
            "12345678,123456789,18446744073709551615,1",
            "",
            "1,",
            "01",
            "1 ,2",
            "1.5",
            "18446744073709551616",
        ];
        for (at, list) in lists.into_iter().enumerate() {
            let line = format!(r#"{{"_cdm":"lines","runs":[{list}]}}"#);
            let general = serde_json::from_str::<Lines>(&line).ok().filter(|_| at < 3);
            assert_eq!(
                Lines::short(&line).map(|lines| lines.runs),
                general.map(|lines| lines.runs),
                "{list}"
            );
        }
    }
}
