//! Splits one record off the front of some text.

use std::ops::{ControlFlow, Range};

use cdm_stream::{Delimited, Form, MAX_COLUMNS, Marking};

use super::dialect::{Dialect, ESCAPES, is_formula};
use super::stops::Stops;
use crate::input::count_lines;
use crate::rows::{Cell, CellKind, Cells};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Extent {
    /// The length without the line end.
    pub length: usize,
    /// Where the next record starts.
    pub next: usize,
    pub lines: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Split {
    Record(Extent),
    Comment(Extent),
    /// The extent ends with the line on which the quote opened, so that later rows are still read.
    Bad(Extent, &'static str),
    /// More text is needed; `open_quote` is where one is waiting to be closed.
    Incomplete {
        open_quote: Option<usize>,
    },
}

const INCOMPLETE: Split = Split::Incomplete { open_quote: None };
const UNCLOSED: &str = "a quote is never closed; if quotes are ordinary characters here, give --format text";
const TEXT_AFTER_QUOTE: &str = "text follows a closing quote; see --escape, --trim-fields and --format text";

const QUOTED: &str = "a field is in quotes; give --format csv to take them off, or --format text if they are part of the value";

enum Separator {
    Delimiter(usize),
    LineEnd(usize),
    /// The text ends inside what may be one.
    Unknown,
    None,
}

/// What was met inside a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Content {
    Plain,
    Special,
    Escaped,
}

#[derive(Debug)]
pub(super) struct Splitter {
    pub dialect: Dialect,
    stops: Stops,
    /// The delimiter if it is one byte, or else a byte that UTF-8 never has.
    short_delimiter: u8,
    /// The quote, or else a byte that UTF-8 never has.
    quote: u8,
    /// Only an empty field is null, and text is taken as it stands.
    is_simple: bool,
}

impl Splitter {
    pub fn new(dialect: Dialect) -> Self {
        let short_delimiter = if let [byte] = *dialect.delimiter.as_bytes() { byte } else { 0xff };
        let is_simple = dialect.nulls == [""] && !dialect.trims && !dialect.guards_formulas;
        Self {
            stops: dialect.stops(),
            short_delimiter,
            quote: dialect.quote.unwrap_or(0xff),
            is_simple,
            dialect,
        }
    }

    /// How lines with little to unescape can be taken whole, if the dialect is a usual one.
    pub fn whole_lines(&self, forms: Vec<Form>) -> Option<Delimited> {
        let Dialect { quote, escape, line_end, comment, .. } = &self.dialect;
        let marking = match quote {
            None => Marking::Bare,
            Some(b'"') => Marking::Quotes,
            Some(_) => return None,
        };
        let is_usual = matches!(escape, None | Some(b'\\')) && line_end.is_none() && comment.is_none();
        Delimited::new(self.short_delimiter, marking, forms).filter(|_| self.is_simple && is_usual)
    }

    /// Fills `cells` from the record at the start of `text`, which is not empty.
    #[inline]
    pub fn split(&self, text: &str, at_end: bool, cells: &mut Cells) -> Split {
        cells.clear();
        if self.dialect.comment.as_ref().is_some_and(|comment| text.starts_with(comment)) {
            return self.through_line(text, 0, at_end).map_or(INCOMPLETE, Split::Comment);
        }
        let bytes = text.as_bytes();
        let (mut at, mut has_breaks) = (0, false);
        let record = |length: usize, next: usize, has_breaks: bool| {
            let lines = 1 + if has_breaks { count_lines(&bytes[..length]) } else { 0 };
            Split::Record(Extent { length, next, lines })
        };
        loop {
            if self.is_simple && bytes.get(at) != Some(&self.quote) {
                match self.plain_cells(bytes, at, cells) {
                    ControlFlow::Continue(next) => at = next,
                    ControlFlow::Break(end) => return record(end, end + 1, has_breaks),
                }
            }
            let (separator, content) = match self.cell(text, &mut at, at_end, cells) {
                Ok(found) => found,
                Err(outcome) => return outcome,
            };
            has_breaks |= content != Content::Plain;
            match separator {
                Separator::Delimiter(length) => at += length,
                Separator::LineEnd(length) => return record(at, at + length, has_breaks),
                Separator::Unknown | Separator::None => return INCOMPLETE,
            }
            // The caller refuses so many anyway, and a line of nothing but delimiters must not fill memory.
            cells.list.truncate(MAX_COLUMNS + 1);
        }
    }

    /// Takes cells for as long as they are ordinary and a one-byte delimiter ends them. Continues where
    /// the next cell starts, or breaks at a line feed that has ended the last one.
    #[inline(always)]
    fn plain_cells(&self, bytes: &[u8], mut at: usize, cells: &mut Cells) -> ControlFlow<usize, usize> {
        // The stops of a block are found at once, so that the search for one does not wait for the one before.
        for (block, base) in bytes[at..].as_chunks::<64>().0.iter().zip((at..).step_by(64)) {
            let mut stops = self.stops.bits(block);
            while stops != 0 {
                let offset = stops.trailing_zeros() as usize % 64;
                let (stop, is_last) = (base + offset, block[offset] != self.short_delimiter);
                if is_last && (block[offset] != b'\n' || self.dialect.line_end.is_some()) {
                    return ControlFlow::Continue(at);
                }
                cells.list.push(Cell::new(
                    at..stop,
                    if at == stop { CellKind::Null } else { CellKind::Plain },
                    false,
                ));
                if is_last {
                    return ControlFlow::Break(stop);
                }
                (at, stops) = (stop + 1, stops & (stops - 1));
            }
            if cells.list.len() > MAX_COLUMNS {
                break;
            }
        }
        ControlFlow::Continue(at)
    }

    /// Takes any cell, and leaves `at` on the separator that follows it.
    #[inline(always)]
    fn cell(
        &self,
        text: &str,
        at: &mut usize,
        at_end: bool,
        cells: &mut Cells,
    ) -> Result<(Separator, Content), Split> {
        let bytes = text.as_bytes();
        let start = self.after_spaces(bytes, *at, at_end);
        if bytes.get(start) == Some(&self.quote) {
            let bad =
                |reason| self.through_line(text, start, at_end).map_or(INCOMPLETE, |e| Split::Bad(e, reason));
            let Some((close, content)) = self.closing_quote(bytes, start + 1) else {
                return Err(if at_end {
                    bad(UNCLOSED)
                } else {
                    Split::Incomplete { open_quote: Some(start) }
                });
            };
            *at = self.after_spaces(bytes, close + 1, at_end);
            self.push(text, start + 1..close, content, true, cells);
            return match self.separator(&bytes[*at..], at_end) {
                Separator::None if count_lines(&bytes[start..close]) > 0 => Err(bad(UNCLOSED)),
                Separator::None => Err(bad(TEXT_AFTER_QUOTE)),
                separator => Ok((separator, content)),
            };
        }
        if self.dialect.refuses_quotes && bytes.get(start) == Some(&b'"') {
            let Some(line) = self.through_line(text, start, at_end) else { return Err(INCOMPLETE) };
            if self.looks_quoted(&text[start + 1..line.length]) {
                return Err(Split::Bad(line, QUOTED));
            }
        }
        let (mut stop, mut content) = (start, Content::Plain);
        // Trimming must leave an escaped space alone.
        let mut kept = start;
        loop {
            stop = self.stops.find(bytes, stop);
            match self.separator(&bytes[stop..], at_end) {
                Separator::None if Some(bytes[stop]) == self.dialect.escape && stop + 1 < bytes.len() => {
                    (stop, content) = (stop + 2, Content::Escaped);
                    kept = stop;
                }
                Separator::None => (stop, content) = (stop + 1, content.max(Content::Special)),
                separator => {
                    *at = stop;
                    while self.dialect.trims && stop > kept && matches!(bytes[stop - 1], b' ' | b'\t') {
                        stop -= 1;
                    }
                    self.push(text, start..stop, content, false, cells);
                    return Ok((separator, content));
                }
            }
        }
    }

    /// Whether the `rest` of a line after a quote closes it at the end of a field, or leaves it open.
    #[cold]
    fn looks_quoted(&self, rest: &str) -> bool {
        let rest = rest.replace("\"\"", "");
        rest.split_once('"')
            .is_none_or(|(_, after)| after.is_empty() || after.starts_with(&self.dialect.delimiter))
    }

    #[inline(always)]
    fn after_spaces(&self, bytes: &[u8], mut at: usize, at_end: bool) -> usize {
        while self.dialect.trims
            && matches!(bytes.get(at), Some(b' ' | b'\t'))
            && matches!(self.separator(&bytes[at..], at_end), Separator::None)
        {
            at += 1;
        }
        at
    }

    #[inline]
    fn closing_quote(&self, bytes: &[u8], mut at: usize) -> Option<(usize, Content)> {
        let mut content = Content::Plain;
        loop {
            at = self.stops.find(bytes, at);
            let byte = *bytes.get(at)?;
            if byte == self.quote && bytes.get(at + 1) != Some(&self.quote) {
                return Some((at, content));
            } else if byte == self.quote || Some(byte) == self.dialect.escape {
                (at, content) = (bytes.len().min(at + 2), Content::Escaped);
            } else if byte < 0x20 || byte == b'"' || byte == b'\\' {
                (at, content) = (at + 1, content.max(Content::Special));
            } else {
                at += 1;
            }
        }
    }

    #[inline(always)]
    fn separator(&self, rest: &[u8], at_end: bool) -> Separator {
        match (rest, &self.dialect.line_end) {
            ([first, ..], _) if *first == self.short_delimiter => Separator::Delimiter(1),
            ([b'\n', ..], None) => Separator::LineEnd(1),
            ([b'\r', b'\n', ..], None) => Separator::LineEnd(2),
            ([], _) | ([b'\r'], None) if !at_end => Separator::Unknown,
            ([], _) => Separator::LineEnd(0),
            ([b'\r', ..], None) => Separator::LineEnd(1),
            _ => self.long_separator(rest, at_end),
        }
    }

    fn long_separator(&self, rest: &[u8], at_end: bool) -> Separator {
        let delimiter = self.dialect.delimiter.as_bytes();
        let line_end = self.dialect.line_end.as_deref().map(str::as_bytes);
        match line_end {
            _ if rest.starts_with(delimiter) => Separator::Delimiter(delimiter.len()),
            Some(end) if rest.starts_with(end) => Separator::LineEnd(end.len()),
            _ if !at_end && line_end.into_iter().chain([delimiter]).any(|long| long.starts_with(rest)) => {
                Separator::Unknown
            }
            _ => Separator::None,
        }
    }

    /// From the start of the text to the first line end after `from`, with no regard for quotes.
    pub fn through_line(&self, text: &str, from: usize, at_end: bool) -> Option<Extent> {
        let bytes = text.as_bytes();
        let mut at = from;
        loop {
            at = self.stops.find(bytes, at);
            match self.separator(&bytes[at..], at_end) {
                Separator::LineEnd(length) => {
                    return Some(Extent {
                        length: at,
                        next: at + length,
                        lines: 1 + count_lines(&bytes[..at]),
                    });
                }
                Separator::Unknown => return None,
                _ => at += 1,
            }
        }
    }

    #[inline(always)]
    fn push(&self, text: &str, place: Range<usize>, content: Content, is_quoted: bool, cells: &mut Cells) {
        let is_null = !is_quoted
            && match self.is_simple {
                true => place.is_empty(),
                false => {
                    self.dialect.nulls.iter().any(|null| null.as_bytes() == &text.as_bytes()[place.clone()])
                }
            };
        let mut cell = match content {
            _ if is_null => Cell::new(place, CellKind::Null, false),
            Content::Plain => Cell::new(place, CellKind::Plain, is_quoted),
            Content::Special => Cell::new(place, CellKind::Text, is_quoted),
            Content::Escaped => self.unescape(&text[place], is_quoted, &mut cells.rewritten),
        };
        if self.dialect.guards_formulas && cells.text(text, cell).strip_prefix('\'').is_some_and(is_formula) {
            cell = Cell::new(cell.place().start + 1..cell.place().end, cell.kind, is_quoted);
        }
        cells.list.push(cell);
    }

    fn unescape(&self, mut text: &str, is_quoted: bool, out: &mut String) -> Cell {
        let start = out.len();
        let quote = if is_quoted { self.quote } else { 0xff };
        while let Some(at) = memchr::memchr2(quote, self.dialect.escape.unwrap_or(quote), text.as_bytes())
            && let Some(next) = text[at + 1..].chars().next()
        {
            out.push_str(&text[..at]);
            match ESCAPES.iter().find(|(letter, _)| *letter == next) {
                Some((_, meant)) => out.push(*meant),
                // Nothing gives such a pair a meaning, so neither character is dropped.
                None if next.is_alphanumeric() => out.push_str(&text[at..at + 1 + next.len_utf8()]),
                None => out.push(next),
            }
            text = &text[at + 1 + next.len_utf8()..];
        }
        out.push_str(text);
        Cell::new(start..out.len(), CellKind::Rewritten, is_quoted)
    }
}
