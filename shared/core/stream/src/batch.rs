//! Records of one table, as their lines of JSON and the place of each value.

use std::ops::Range;
use std::sync::Arc;

use crate::simd::Simd;
use crate::table::Layout;
use crate::{BLOCK_BYTES, Raw, Reject, Table, scan};

/// Caps the memory of a batch whose records are short and whose table is wide.
const MAX_SPANS: usize = 1 << 17;
/// How many lines are scanned side by side. It starts with few, since the work after an unexpected line is lost.
const FEWEST_LINES: usize = 2;
const MOST_LINES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// No value starts at 0, since a brace and a key come first.
    pub const MISSING: Span = Span { start: 0, end: 0 };

    #[inline]
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    fn moved(self, by: u32) -> Self {
        let by = if self.start == 0 { 0 } else { by };
        Self { start: self.start.wrapping_add(by), end: self.end.wrapping_add(by) }
    }
}

/// Where one record's text and other fields end; they start where those of the one before ended.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Entry {
    text_end: u32,
    extras_end: u32,
    pub line: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Batch {
    pub(crate) table: Arc<Table>,
    pub(crate) source: Option<Arc<str>>,
    /// Whole lines, each with its line feed.
    pub(crate) text: String,
    pub(crate) entries: Vec<Entry>,
    pub(crate) spans: Vec<Span>,
    pub(crate) extras: Vec<(String, Span)>,
}

impl Batch {
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// The same records under another table, which must have the same columns.
    pub fn with_table(self, table: Arc<Table>) -> Self {
        debug_assert!(table.names().eq(self.table.names()));
        Self { table, ..self }
    }

    /// The file or table that the records were first read from.
    pub fn source(&self) -> Option<&Arc<str>> {
        self.source.as_ref()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The records as NDJSON.
    pub fn text(&self) -> &str {
        &self.text
    }

    #[inline]
    pub fn record(&self, index: usize) -> Record<'_> {
        let width = self.table.columns.len();
        Record { batch: self, index, spans: &self.spans[index * width..][..width] }
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        (0..self.len()).map(|index| self.record(index))
    }

    /// [`Record::place_of`] for each record.
    #[inline]
    pub fn places_of(&self, column: usize) -> impl Iterator<Item = Range<usize>> {
        self.spans.chunks_exact(self.table.columns.len()).map(move |spans| spans[column].range())
    }

    /// Puts a value in the place of one that is as long. Otherwise it changes nothing, and returns false.
    #[inline(always)]
    pub fn overwrite(&mut self, record: usize, column: usize, value: Raw<'_>) -> bool {
        let place = self.record(record).place_of(column);
        // SAFETY: one whole value takes the place of another.
        let old = unsafe { &mut self.text.as_bytes_mut()[place] };
        let is_as_long = old.len() == value.json().len();
        if is_as_long {
            old.copy_from_slice(value.json().as_bytes());
        }
        is_as_long
    }

    /// Keeps the first `length` records.
    pub fn truncate(&mut self, length: usize) {
        self.entries.truncate(length);
        self.roll_back();
    }

    /// An empty batch for the same table, with room for as much as this one holds.
    pub(crate) fn successor(&self) -> Self {
        // One short batch among full ones must not make the next grow step by step.
        let roomy = |length: usize, capacity: usize| (length + length / 16).max(capacity - capacity / 16);
        Self {
            table: self.table.clone(),
            source: self.source.clone(),
            text: String::with_capacity(roomy(self.text.len(), self.text.capacity()).min(2 * BLOCK_BYTES)),
            entries: Vec::with_capacity(roomy(self.entries.len(), self.entries.capacity())),
            spans: Vec::with_capacity(roomy(self.spans.len(), self.spans.capacity())),
            extras: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.end_of(self.len()).text_end as usize >= BLOCK_BYTES || self.spans.len() >= MAX_SPANS
    }

    /// The ends of the first `count` records.
    #[inline]
    fn end_of(&self, count: usize) -> Entry {
        count.checked_sub(1).map_or_else(Entry::default, |last| self.entries[last])
    }

    /// Completes a record whose spans are in place.
    #[inline]
    pub(crate) fn close_record(&mut self, text_end: usize, line: u64) {
        let (text_end, extras_end) = (text_end as u32, self.extras.len() as u32);
        self.entries.push(Entry { text_end, extras_end, line });
    }

    /// Forgets whatever follows the last complete record.
    pub(crate) fn roll_back(&mut self) {
        let last = self.end_of(self.len());
        self.text.truncate(last.text_end as usize);
        self.extras.truncate(last.extras_end as usize);
        self.spans.truncate(self.len() * self.table.columns.len());
    }

    /// Finds the spans of the line at `at` of `text`, which starts where the batch does.
    /// Returns where the next line starts. The line must end with a line feed.
    #[inline]
    pub(crate) fn scan_line(&mut self, layout: &Layout, text: &str, at: usize) -> Result<usize, String> {
        let (first_span, first_extra) = (self.spans.len(), self.extras.len());
        self.spans.resize(first_span + layout.keys.len(), Span::MISSING);
        let (bytes, spans) = (text.as_bytes(), &mut self.spans[first_span..]);
        let mut place = [at as u32];
        if scan::expected(Simd::BASELINE, &layout.expected, bytes, &mut place, spans) == 1 {
            return Ok(place[0] as usize);
        }
        let line = text[at..].split('\n').next().unwrap_or_default();
        spans.fill(Span::MISSING);
        scan::general(layout, line, at, spans, &mut self.extras).inspect_err(|_| {
            self.spans.truncate(first_span);
            self.extras.truncate(first_extra);
        })?;
        Ok(at + line.len() + 1)
    }

    /// Takes `lines` of `padded` for as long as they are as expected and the batch has room.
    /// Returns where the next one starts.
    #[inline(always)]
    pub(crate) fn scan_run(
        &mut self,
        layout: &Layout,
        padded: &[u8],
        lines: Range<usize>,
        mut next_line: impl FnMut() -> u64,
    ) -> usize {
        let (keys, width) = (&layout.expected[..], layout.keys.len());
        let (mut at, end, extras_end) = (lines.start, lines.end.min(BLOCK_BYTES), self.extras.len() as u32);
        let (mut places, mut wanted) = ([0; MOST_LINES], FEWEST_LINES);
        while width > 0 && at < end && self.spans.len() < MAX_SPANS {
            let first = self.spans.len();
            let places = &mut places[..wanted.min((MAX_SPANS - first).div_ceil(width))];
            self.spans.resize(first + places.len() * width, Span::MISSING);
            let spans = &mut self.spans[first..];
            let count = Simd::widest(
                #[inline(always)]
                |simd| {
                    let found = scan::line_starts(simd, padded, at, end, places);
                    scan::expected(simd, keys, padded, &mut places[..found], spans)
                },
            );
            self.spans.truncate(first + count * width);
            let ends = places[..count].iter();
            self.entries.extend(ends.map(|&text_end| Entry { text_end, extras_end, line: next_line() }));
            at = places[..count].last().map_or(at, |&next| next as usize);
            if count < places.len() {
                break;
            }
            wanted = MOST_LINES.min(wanted * 4);
        }
        at
    }

    /// Appends the text from the first of `columns` to the last, if it holds nothing else. `keys` are
    /// those of the columns after the first. No key has a shorter spelling, so their lengths decide.
    #[inline]
    pub(crate) fn push_run(&mut self, record: Record<'_>, columns: Range<usize>, keys: &[String]) -> bool {
        let spans = &record.spans[columns];
        let follows = |(pair, key): (&[Span], &String)| pair[0].end + key.len() as u32 == pair[1].start;
        let (first, last) = (spans[0], spans[spans.len() - 1]);
        if !spans.windows(2).zip(keys).all(follows) || first == Span::MISSING {
            return false;
        }
        let by = (self.text.len() as u32).wrapping_sub(first.start);
        self.text.push_str(&record.batch.text[first.start as usize..last.end as usize]);
        self.spans.extend(spans.iter().map(|span| span.moved(by)));
        true
    }

    /// Like [`Batch::push_copy`], with other values in some columns. Appends nothing unless the record has
    /// only columns, and has these in this order.
    #[inline]
    pub(crate) fn push_patched<'v>(
        &mut self,
        record: Record<'_>,
        changes: impl Iterator<Item = (usize, Option<Raw<'v>>)>,
    ) -> bool {
        if !record.extra_spans().is_empty() {
            return false;
        }
        let (source, mut rest) = (&record.batch.text, record.place());
        let (first, by) = (self.spans.len(), (self.text.len() as u32).wrapping_sub(rest.start as u32));
        self.spans.extend(record.spans.iter().map(|span| span.moved(by)));
        for (column, value) in changes {
            let old = record.spans[column].range();
            let Some(value) = value.filter(|_| old.start > rest.start) else {
                self.roll_back();
                return false;
            };
            self.text.push_str(&source[rest.start..old.start]);
            let start = self.text.len();
            self.text.push_str(value.json());
            rest.start = old.end;
            let growth = (value.json().len() as u32).wrapping_sub(old.len() as u32);
            if growth != 0 {
                let later = self.spans[first..].iter_mut().filter(|span| span.start as usize > start);
                later.for_each(|span| *span = span.moved(growth));
                self.spans[first + column] = Span::new(start..self.text.len());
            }
        }
        self.text.push_str(&source[rest]);
        self.close_record(self.text.len(), record.line());
        true
    }

    /// Appends a record whose table has the same columns.
    #[inline(always)]
    pub(crate) fn push_copy(&mut self, record: Record<'_>) {
        let place = record.place();
        let by = (self.text.len() as u32).wrapping_sub(place.start as u32);
        self.text.push_str(&record.batch.text[place]);
        self.spans.extend(record.spans.iter().map(|span| span.moved(by)));
        if !record.batch.extras.is_empty() {
            self.extras
                .extend(record.extra_spans().iter().map(|(name, span)| (name.clone(), span.moved(by))));
        }
        self.close_record(self.text.len(), record.line());
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    batch: &'a Batch,
    index: usize,
    spans: &'a [Span],
}

impl<'a> Record<'a> {
    /// The value in a column, or `None` when the field is missing.
    #[inline(always)]
    pub fn get(self, column: usize) -> Option<Raw<'a>> {
        let span = self.spans[column];
        (span.start != 0).then(|| Raw::trusted(&self.batch.text[span.range()]))
    }

    /// The value in each column.
    #[inline]
    pub fn values(self) -> impl ExactSizeIterator<Item = Option<Raw<'a>>> {
        (0..self.spans.len()).map(move |column| self.get(column))
    }

    /// The fields that are not columns. Even a table that is not `open` may have some, and
    /// whoever consumes a record must carry them or reject it.
    #[inline]
    pub fn extras(self) -> impl ExactSizeIterator<Item = (&'a str, Raw<'a>)> {
        let text = &self.batch.text;
        self.extra_spans().iter().map(|(name, span)| (name.as_str(), Raw::trusted(&text[span.range()])))
    }

    /// Whether it has a field for each column, and no other.
    #[inline]
    pub fn is_regular(self) -> bool {
        self.extra_spans().is_empty()
            && !self.spans.iter().fold(false, |lacks, span| lacks | (span.start == 0))
    }

    /// Every field that is present: the columns, then the others.
    pub fn fields(self) -> impl Iterator<Item = (&'a str, Raw<'a>)> {
        let columns = self.batch.table.names().zip(self.values());
        columns.filter_map(|(name, value)| Some((name, value?))).chain(self.extras())
    }

    /// The line as it is on the wire, without its line feed.
    #[inline]
    pub fn json(self) -> &'a str {
        self.batch.text[self.place()].trim_ascii()
    }

    /// The text that [`Record::place_of`] refers to, for whoever reads past a value's end in whole blocks;
    /// and the line's length.
    #[inline]
    pub fn surroundings(self) -> (&'a [u8], usize) {
        (self.batch.text.as_bytes(), self.place().len())
    }

    /// It is empty when the field is missing.
    #[inline(always)]
    pub fn place_of(self, column: usize) -> Range<usize> {
        self.spans[column].range()
    }

    pub fn table(self) -> &'a Arc<Table> {
        &self.batch.table
    }

    pub fn source(self) -> Option<&'a Arc<str>> {
        self.batch.source()
    }

    /// The line (or row) of its source that the record began on, from 1.
    #[inline]
    pub fn line(self) -> u64 {
        self.batch.entries[self.index].line
    }

    /// A reject that holds this record and its position.
    pub fn reject(self, reason: impl Into<String>) -> Reject {
        Reject::new(reason)
            .at(self.source().map(|source| &**source), self.line())
            .record(self.table(), self.json())
    }

    /// Like [`Record::reject`], naming the column at fault and its value.
    pub fn reject_column(self, column: usize, reason: impl Into<String>) -> Reject {
        let value = self.get(column).map(Raw::json);
        self.reject(reason).field(&self.table().columns[column].name, value)
    }

    #[inline]
    fn place(self) -> Range<usize> {
        self.batch.end_of(self.index).text_end as usize..self.batch.entries[self.index].text_end as usize
    }

    #[inline]
    fn extra_spans(self) -> &'a [(String, Span)] {
        if self.batch.extras.is_empty() {
            return &[];
        }
        let start = self.batch.end_of(self.index).extras_end as usize;
        &self.batch.extras[start..self.batch.entries[self.index].extras_end as usize]
    }
}
