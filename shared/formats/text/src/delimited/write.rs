//! Writes delimited files so that the same flags read them back.

use std::borrow::Cow;
use std::ops::Range;

use cdm_base::{Error, Result, fail, usage};
use cdm_clock::DatePattern;
use cdm_format_api::OnSeparator;
use cdm_stream::simd::{BLOCK, Simd};
use cdm_stream::{Raw, RawKind, Record, Room, Type, json};

use super::dialect::{Dialect, ESCAPES, USUAL_DELIMITERS, is_formula};
use super::stops::Stops;
use crate::charset::Charset;
use crate::dates::{self, DateFormats};
use crate::{EncodeOptions, Encoded, Encoder};

const HOLDS_SEPARATOR: &str =
    "holds the delimiter or a line end, which --format text cannot quote; see --escape and --on-separator";
const MISREAD: &str = "would be read back as something else, since --format text cannot quote it; \
                       see --null, --escape and --delimiter";

const REPEATS_HEADER: &str =
    "the record would be read back as a repeated header; see --format csv and --no-header";

/// The choices that only a writer has.
#[derive(Debug)]
pub(crate) struct Style {
    pub quotes_all: bool,
    pub has_ambiguous_nulls: bool,
    pub on_separator: OnSeparator,
    pub replacement: String,
    pub decimal_comma: bool,
    pub dates: DateFormats,
    pub charset: Charset,
}

struct Field {
    column: usize,
    name: String,
    /// A value is written as a JSON document, so that a string keeps its quotes.
    is_document: bool,
    is_guessed: bool,
    pattern: Option<DatePattern>,
    /// A string with no stop in it, or a number, can be copied as it stands.
    is_plain: bool,
}

pub(crate) struct DelimitedEncoder {
    dialect: Dialect,
    style: Style,
    line_end: String,
    stops: Stops,
    fields: Vec<Field>,
    /// Set if the delimiter is one byte, null is nothing, and every field is plain.
    quick_delimiter: Option<u8>,
    /// A reader takes the delimiter from the first line, so that line may show no other.
    is_first_line: bool,
    /// The header's line, which a reader would pass over if a record repeated it.
    header: Vec<u8>,
    /// The last record was all nulls, and its line is not yet ended. See `BareRows::KeepIfMarked`.
    follows_nulls: bool,
    /// The length of a line of nothing but nulls, if that holds only delimiters and can be marked.
    bare_length: Option<usize>,
    /// Set for a record that is quoted otherwise than [`Style::quotes_all`] says.
    quotes_all_once: Option<bool>,
}

impl DelimitedEncoder {
    pub fn new(dialect: Dialect, style: Style, options: EncodeOptions) -> Result<Self> {
        let line_end = dialect.line_end.clone().unwrap_or("\n".into());
        if [&dialect.delimiter, &line_end].iter().any(|text| style.replacement.contains(*text))
            && style.on_separator == OnSeparator::Replace
        {
            usage!("--replacement must not hold the delimiter or the line end");
        }
        let is_part_of_words =
            |text: &str| text.starts_with(|c: char| c.is_alphanumeric() || "+-.".contains(c));
        let is_plain = !(style.quotes_all || style.decimal_comma || dialect.guards_formulas)
            && dialect.comment.is_none()
            && options.columns.len() > 1
            && !is_part_of_words(&dialect.delimiter)
            && !is_part_of_words(&line_end)
            && dialect.nulls.len() == 1;
        let named = style.dates.by_column(options.table)?;
        let field = |&index: &usize| {
            let column = &options.table.columns[index];
            let pattern = named[index].or_else(|| style.dates.for_type(&column.kind)).cloned();
            let is_document = matches!(column.kind, Type::Json | Type::Bson) && !column.guessed;
            let is_plain = is_plain && !is_document && pattern.is_none();
            Field {
                column: index,
                name: column.name.clone(),
                is_document,
                is_guessed: column.guessed,
                pattern,
                is_plain,
            }
        };
        let fields: Vec<Field> = options.columns.iter().map(field).collect();
        let quick_delimiter = match *dialect.delimiter.as_bytes() {
            [byte] if dialect.nulls == [""] && fields.iter().all(|field| field.is_plain) => Some(byte),
            _ => None,
        };
        let can_mark = !style.has_ambiguous_nulls
            && dialect.quote.is_some()
            && dialect.nulls[0].is_empty()
            && fields.len() > 1;
        let bare_length = can_mark.then(|| (fields.len() - 1) * dialect.delimiter.len() + line_end.len());
        Ok(Self {
            header: Vec::new(),
            follows_nulls: false,
            bare_length,
            quotes_all_once: None,
            stops: dialect.stops(),
            dialect,
            style,
            line_end,
            fields,
            quick_delimiter,
            is_first_line: true,
        })
    }

    #[inline(always)]
    fn may_copy(&self) -> bool {
        !self.is_first_line && self.quotes_all_once.is_none()
    }

    /// Appends a record so that a reader takes it for neither the header nor a spreadsheet's empty row.
    #[inline]
    fn push_marked(&mut self, record: Record, out: &mut Vec<u8>) -> Result<bool, (usize, String)> {
        self.quotes_all_once = None;
        if self.follows_nulls {
            out.extend_from_slice(self.line_end.as_bytes());
            self.quotes_all_once = Some(true);
        }
        let start = out.len();
        self.push_record(record, out)?;
        if out[start..] == self.header && !self.follows_nulls && self.style.on_separator != OnSeparator::Raw {
            out.truncate(start);
            self.quotes_all_once = Some(!self.style.quotes_all);
            self.push_record(record, out)?;
            if out[start..] == self.header && self.fields.len() > 1 {
                return Err((self.fields[0].column, REPEATS_HEADER.into()));
            }
        }
        let is_bare = Some(out.len() - start) == self.bare_length;
        if is_bare {
            out.truncate(out.len() - self.line_end.len());
        }
        Ok(is_bare)
    }

    /// Appends the fields and the line end, or says which field cannot be written and why.
    #[inline]
    fn push_record(&self, record: Record, out: &mut Vec<u8>) -> Result<(), (usize, String)> {
        let mut done = self.push_plain_fields(record, 0, out);
        while done < self.fields.len() {
            self.push_any_field(record, done, out)?;
            done = self.push_plain_fields(record, done + 1, out);
        }
        Ok(())
    }

    #[inline(never)]
    fn push_any_field(&self, record: Record, index: usize, out: &mut Vec<u8>) -> Result<(), (usize, String)> {
        let (text, null, field) =
            (record.surroundings().0, self.dialect.nulls[0].as_bytes(), &self.fields[index]);
        let value = record.get(field.column).unwrap_or(Raw::NULL);
        let plain = self.plain_place(text, record.place_of(field.column)).map(|place| &text[place]);
        match plain.filter(|text| field.is_plain && self.may_copy() && *text != null) {
            Some(text) => out.extend_from_slice(text),
            None => self.push_value(index, value, out).map_err(|reason| (field.column, reason))?,
        }
        match self.follower(index).as_bytes() {
            [byte] => out.push(*byte),
            long => out.extend_from_slice(long),
        }
        Ok(())
    }

    /// Appends the fields from `first` for as long as each is null or can be copied as it stands. Returns the next.
    #[inline(always)]
    fn push_plain_fields(&self, record: Record, first: usize, out: &mut Vec<u8>) -> usize {
        let Some(delimiter) = self.quick_delimiter.filter(|_| self.may_copy()) else { return first };
        let ((text, length), mut next) = (record.surroundings(), first);
        let is_pushed = Simd::widest(
            #[inline(always)]
            |simd| {
                Room::fill(
                    out,
                    length + self.fields.len(),
                    #[inline(always)]
                    |room| {
                        let mut count = 0;
                        for field in &self.fields[first..] {
                            if self
                                .push_plain_value(simd, text, record.place_of(field.column), room)
                                .is_none()
                            {
                                break;
                            }
                            room.word(&[delimiter])?;
                            count += 1;
                        }
                        next += count;
                        Some(())
                    },
                )
            },
        );
        if is_pushed && next > first && next == self.fields.len() {
            out.pop();
            self.line_end.bytes().for_each(|byte| out.push(byte));
        }
        next
    }

    #[inline(always)]
    fn push_plain_value(&self, simd: Simd, text: &[u8], place: Range<usize>, room: &mut Room) -> Option<()> {
        let length = place.end.wrapping_sub(place.start);
        if let Some(window) = text.get(place.start..place.start + BLOCK + 1) {
            if window[0] == b'"' && (3..=BLOCK + 2).contains(&length) {
                let inside = window[1..].first_chunk()?;
                let is_clear = self.stops.is_clear_in_json(simd, inside, length - 2);
                return if is_clear { room.short(inside, length - 2) } else { None };
            }
            if matches!(window[0], b'-'..=b'9') && length <= BLOCK {
                return room.short(window.first_chunk()?, length);
            }
        }
        if length == 0 || text[place.start] == b'n' {
            return Some(());
        }
        room.long(&text[self.plain_place(text, place)?])
    }

    /// Where the own bytes of the value at `place` are, if they need no quotes and have no escapes.
    #[inline(never)]
    fn plain_place(&self, text: &[u8], place: Range<usize>) -> Option<Range<usize>> {
        match text[place.clone()] {
            [b'"', _, _, ..] => Some(place.start + 1..place.end - 1)
                .filter(|inside| self.stops.is_clear(text, inside.clone())),
            [] | [b'"' | b'n' | b'[' | b'{', ..] => None,
            _ => Some(place),
        }
    }

    #[inline(always)]
    fn follower(&self, index: usize) -> &str {
        if index + 1 == self.fields.len() { &self.line_end } else { &self.dialect.delimiter }
    }

    fn push_value(&self, index: usize, value: Raw, out: &mut Vec<u8>) -> Result<(), String> {
        let field = &self.fields[index];
        let text = match (value.kind(), &field.pattern) {
            (RawKind::Null, _) => {
                out.extend_from_slice(self.dialect.nulls[0].as_bytes());
                return Ok(());
            }
            (RawKind::Object, _) => json::value_to_document(value),
            _ if field.is_document => Cow::Borrowed(value.json()),
            (_, Some(pattern)) => match dates::format(pattern, &value.text()) {
                Ok(text) => Cow::Owned(text),
                // Text that never was a date stays as it is.
                Err(_) if field.is_guessed && !value.text().starts_with(|c: char| c.is_ascii_digit()) => {
                    value.text()
                }
                Err(reason) => return Err(reason),
            },
            (RawKind::Number, _) if self.style.decimal_comma => Cow::Owned(value.json().replace('.', ",")),
            _ => value.text(),
        };
        self.push_text(index, &text, value.kind() != RawKind::Number, out).map_err(String::from)
    }

    fn push_text(
        &self,
        index: usize,
        text: &str,
        may_run: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        let guarded;
        let text = if self.dialect.guards_formulas && may_run && is_formula(text) {
            guarded = format!("'{text}");
            &guarded
        } else {
            text
        };
        match self.dialect.quote {
            Some(quote) => self.push_csv(index, text, quote, out),
            None if self.dialect.escape.is_some() => return self.push_escaped(index, text, out),
            None => return self.push_bare(index, text, out),
        }
        Ok(())
    }

    fn push_csv(&self, index: usize, text: &str, quote: u8, out: &mut Vec<u8>) {
        let escape = self.dialect.escape.unwrap_or(quote);
        let (delimiter, line_end) = (self.dialect.delimiter.as_bytes()[0], self.line_end.as_bytes()[0]);
        let bytes = text.as_bytes();
        let needs_quotes = self.quotes_all_once.unwrap_or(self.style.quotes_all)
            || (self.is_first_line && text.starts_with(' '))
            || memchr::memchr3(delimiter, quote, escape, bytes).is_some()
            || memchr::memchr3(b'\n', b'\r', line_end, bytes).is_some()
            // Without them, a line of one empty field would be a blank line.
            || (text.is_empty() && (index == 0 || !self.style.has_ambiguous_nulls))
            || self.is_null_text(text)
            || self.starts_badly(index, text)
            || (self.is_sniffed() && ((text.trim().is_empty() && !self.style.has_ambiguous_nulls) || self.has_rival_delimiter(text)));
        if !needs_quotes {
            return out.extend_from_slice(bytes);
        }
        out.push(quote);
        let mut from = 0;
        for at in memchr::memchr2_iter(quote, escape, bytes) {
            out.extend_from_slice(&bytes[from..at]);
            out.push(escape);
            from = at;
        }
        out.extend_from_slice(&bytes[from..]);
        out.push(quote);
    }

    fn push_escaped(&self, index: usize, text: &str, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let (escape, start) = (self.dialect.escape.unwrap_or(b'\\'), out.len());
        let hides_rivals = self.is_sniffed() && self.fields.len() == 1 && self.has_rival_delimiter(text);
        for (at, mut character) in text.char_indices() {
            let is_start_of = |text: &&str| text.starts_with(character);
            if let Some((letter, _)) = ESCAPES[..2].iter().find(|(_, meant)| *meant == character) {
                out.push(escape);
                character = *letter;
            } else if character == char::from(escape)
                || [self.dialect.delimiter.as_str(), &self.line_end].iter().any(is_start_of)
                || (hides_rivals && USUAL_DELIMITERS.iter().any(is_start_of))
                || (at == 0 && self.starts_badly(index, text) && !character.is_alphanumeric())
            {
                out.push(escape);
            }
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        let written = str::from_utf8(&out[start..]).unwrap_or_default();
        if self.is_null_text(written) || self.starts_badly(index, written) { Err(MISREAD) } else { Ok(()) }
    }

    fn push_bare(&self, index: usize, text: &str, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let text = match self.style.on_separator {
            OnSeparator::Replace => self.without_separators(text, &self.style.replacement),
            OnSeparator::Strip => self.without_separators(text, ""),
            OnSeparator::Reject | OnSeparator::Raw => Cow::Borrowed(text),
        };
        if self.style.on_separator != OnSeparator::Raw {
            // The end of a value and the start of what follows can make a separator between them.
            let joined = [&text, self.follower(index)].concat();
            if self.separators().any(|separator| joined.find(separator).is_some_and(|at| at < text.len())) {
                return Err(HOLDS_SEPARATOR);
            }
            let shows_rival = self.is_first_line && self.fields.len() == 1 && self.has_rival_delimiter(&text);
            if self.is_null_text(&text) || self.starts_badly(index, &text) || shows_rival {
                return Err(MISREAD);
            }
        }
        out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    fn separators(&self) -> impl Iterator<Item = &str> {
        let breaks: &[&str] = if self.line_end.contains(['\n', '\r']) { &["\r\n", "\n", "\r"] } else { &[] };
        [self.dialect.delimiter.as_str()]
            .into_iter()
            .chain(breaks.iter().copied())
            .chain([self.line_end.as_str()])
    }

    fn without_separators<'a>(&self, text: &'a str, replacement: &str) -> Cow<'a, str> {
        self.separators().fold(Cow::Borrowed(text), |text, separator| match text.contains(separator) {
            true => Cow::Owned(text.replace(separator, replacement)),
            false => text,
        })
    }

    fn is_null_text(&self, text: &str) -> bool {
        !self.style.has_ambiguous_nulls && self.dialect.nulls.iter().any(|null| null == text)
    }

    /// Whether a line that starts with `text` would be taken for a comment, a byte-order mark or `sep=`.
    fn starts_badly(&self, index: usize, text: &str) -> bool {
        let is_announcement = self.dialect.quote.is_some() && text.starts_with("sep=");
        index == 0
            && (self.dialect.comment.as_ref().is_some_and(|comment| text.starts_with(comment))
                || (self.is_first_line && (text.starts_with('\u{feff}') || is_announcement)))
    }

    /// Whether a reader looks at this line to find the delimiter.
    fn is_sniffed(&self) -> bool {
        self.is_first_line || self.fields.len() == 1
    }

    fn has_rival_delimiter(&self, text: &str) -> bool {
        let is_bare = self.dialect.quote.is_none() && !self.dialect.has_header;
        let mut rivals =
            USUAL_DELIMITERS.iter().filter(|rival| !is_bare || rival.starts_with(char::is_control));
        !self.dialect.is_delimiter_given && rivals.any(|rival| text.contains(rival))
    }
}

impl Encoder for DelimitedEncoder {
    fn begin(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.style.charset.push_mark(out, self.dialect.guards_formulas);
        if !self.dialect.has_header {
            return Ok(());
        }
        let start = out.len();
        for (index, field) in self.fields.iter().enumerate() {
            if let Err(reason) = self.push_text(index, &field.name, true, out) {
                fail!("the name of column {:?} {reason}", field.name);
            }
            out.extend_from_slice(self.follower(index).as_bytes());
        }
        (self.is_first_line, self.header) = (false, out[start..].to_vec());
        self.style.charset.convert(out, start).map_err(|reason| Error::failed(format!("the header {reason}")))
    }

    #[inline]
    fn record(&mut self, record: Record<'_>, out: &mut Vec<u8>) -> Encoded {
        let start = out.len();
        let mut is_bare = false;
        let reject = if let Some((name, value)) = record.extras().next() {
            let reason = "a field that the file has no column for; \
                          read with --guess all, or choose fields with cdm-map --select";
            record.reject(reason).field(name, Some(value.json()))
        } else if self.fields.is_empty() {
            record.reject("has no field to write")
        } else if let Err((column, reason)) = self.push_marked(record, out).map(|bare| is_bare = bare) {
            record.reject_column(column, reason)
        } else if let Err(reason) = self.style.charset.convert(out, start) {
            let is_lost = |value: Raw| !self.style.charset.push(&mut Vec::new(), &value.text());
            match self.fields.iter().find(|field| record.get(field.column).is_some_and(is_lost)) {
                Some(field) => record.reject_column(field.column, reason),
                None => record.reject(reason),
            }
        } else {
            (self.is_first_line, self.follows_nulls) = (false, is_bare);
            return Ok(Ok(()));
        };
        out.truncate(start);
        Ok(Err(Box::new(reject)))
    }
}
