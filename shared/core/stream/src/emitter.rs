//! Builds records and hands them on in batches.

use std::ops::Range;
use std::sync::Arc;

use cdm_base::{Result, fail};

use crate::batch::Span;
use crate::simd::Simd;
use crate::table::Layout;
use crate::{
    Batch, Delimited, Item, MAX_LINE_BYTES, Plain, Raw, Record, Reject, Room, Table, Taken, Value, codec,
    json, plain,
};

/// Room for a delimited line is made before its length is known.
const USUAL_VALUE_BYTES: usize = 64;

/// Where a source or a transform puts what it produces. Call [`Emitter::flush`] after the last record.
pub struct Emitter<'a> {
    receiver: Box<dyn FnMut(Item) -> Result<()> + 'a>,
    layout: Layout,
    batch: Batch,
    /// The records come in pairs, which a full batch must not part.
    in_pairs: bool,
    /// How many records in a row [`Emitter::plain`] has declined.
    declined: u64,
}

impl<'a> Emitter<'a> {
    pub fn new(receiver: impl FnMut(Item) -> Result<()> + 'a) -> Self {
        Self {
            receiver: Box::new(receiver),
            layout: Layout::default(),
            batch: Batch::default(),
            in_pairs: false,
            declined: 0,
        }
    }

    /// Starts the records of a table.
    pub fn table(&mut self, table: Arc<Table>) -> Result<()> {
        self.flush()?;
        self.in_pairs = false;
        self.layout = Layout::new(&table)?;
        self.batch.table = table.clone();
        (self.receiver)(Item::Table(table))
    }

    /// Names the file or table that the next records come from. It must hold no secret.
    pub fn source(&mut self, source: Option<Arc<str>>) -> Result<()> {
        if self.batch.source != source {
            self.flush()?;
            self.batch.source = source;
        }
        Ok(())
    }

    /// What other threads need to build records that [`Emitter::send`] can pass on.
    pub fn template(&self) -> Template {
        Template {
            layout: self.layout.clone(),
            table: self.batch.table.clone(),
            source: self.batch.source.clone(),
        }
    }

    /// Starts a record that began on `line` of its source. Dropping it unfinished takes it back.
    #[inline]
    pub fn row(&mut self, line: u64) -> Row<'_, 'a> {
        let start = self.batch.text.len();
        self.batch.text.push('{');
        Row { emitter: self, start, column: 0, line, finished: false }
    }

    /// Adds the line that starts `text` as a record, far quicker than [`Emitter::row`].
    /// It adds nothing, and returns `None`, if anything in the line is out of the ordinary.
    #[inline]
    pub fn delimited(&mut self, line: u64, text: &str, format: &Delimited) -> Result<Option<Taken>> {
        let (keys, Batch { text: out, spans, .. }) = (&self.layout.padded_keys[..], &mut self.batch);
        assert_eq!(format.width(), keys.len(), "each column has a form");
        let (start, first_span, mut taken) = (out.len(), spans.len(), Taken::default());
        spans.reserve(keys.len());
        let new_spans = spans.spare_capacity_mut();
        // SAFETY: it gets ASCII, whole keys, and whole characters of `text`.
        let out = unsafe { out.as_mut_vec() };
        let most = self.layout.null_bytes + USUAL_VALUE_BYTES * (keys.len() + 64);
        let is_written = Simd::widest(
            #[inline(always)]
            |simd| {
                Room::fill(
                    out,
                    most,
                    #[inline(always)]
                    |room| {
                        taken = format.write(simd, text.as_bytes(), keys, (new_spans, start), room)?;
                        room.word(b"}\n")
                    },
                )
            },
        );
        if !is_written {
            return Ok(None);
        }
        // SAFETY: each column's span has been written.
        unsafe { spans.set_len(first_span + keys.len()) };
        self.close_members(start, line).map(|()| Some(taken))
    }

    /// Adds a record of a value for each column, far quicker than [`Emitter::row`]. It adds nothing, and returns
    /// false, if `value` gives `None`, or a text that is not UTF-8 or needs an escape.
    #[inline(always)]
    pub fn plain<'v>(&mut self, line: u64, value: impl FnMut(usize) -> Option<Plain<'v>>) -> Result<bool> {
        // Some tables have no such record, so the attempts thin out.
        let (start, is_worth_trying) =
            (self.batch.text.len(), self.declined < 8 || self.declined.is_multiple_of(64));
        if !is_worth_trying
            || !plain::push_members(&self.layout, &mut self.batch.text, &mut self.batch.spans, value)
        {
            self.declined += 1;
            self.batch.roll_back();
            return Ok(false);
        }
        self.declined = 0;
        self.close_members(start, line).map(|()| true)
    }

    /// Completes a record that was written from `start`, each of whose keys has a comma before it.
    #[inline(always)]
    fn close_members(&mut self, start: usize, line: u64) -> Result<()> {
        // SAFETY: one ASCII character takes the place of another.
        unsafe { self.batch.text.as_bytes_mut()[start] = b'{' };
        let end = self.batch.text.len();
        check_length(end - start, line).inspect_err(|_| self.batch.roll_back())?;
        self.batch.close_record(end, line);
        self.flush_if_full()
    }

    /// Passes on, byte for byte, a record that has the current table's columns.
    #[inline(always)]
    pub fn copy(&mut self, record: Record<'_>) -> Result<()> {
        assert_eq!(record.values().len(), self.layout.keys.len(), "a copy keeps its columns");
        self.batch.push_copy(record);
        self.flush_if_full()
    }

    /// Like [`Emitter::copy`], with other values in a few columns. Returns false, and adds nothing, for a
    /// record that needs [`Emitter::row`]: one that has other fields, or lacks or reorders these.
    #[inline]
    pub fn patch<'v>(
        &mut self,
        record: Record<'_>,
        changes: impl Iterator<Item = (usize, Option<Raw<'v>>)>,
    ) -> Result<bool> {
        assert_eq!(record.values().len(), self.layout.keys.len(), "a patch keeps its columns");
        let start = self.batch.text.len();
        if !self.batch.push_patched(record, changes) {
            return Ok(false);
        }
        check_length(self.batch.text.len() - start, record.line())?;
        self.flush_if_full().map(|()| true)
    }

    /// Adds a JSON object from outside a stream, whose keys are the fields' own names.
    /// The inner error says why it is no record; the caller makes a reject of it.
    pub fn object(&mut self, line: u64, object: &str) -> Result<Result<(), String>> {
        let object = object.trim_ascii();
        check_length(object.len(), line)?;
        let is_broken = memchr::memchr(b'\n', object.as_bytes()).is_some();
        let may_be_reserved = object.contains("_cdm\"") || object.contains("\\u00");
        let mut text = std::mem::take(&mut self.batch.text);
        let start = text.len();
        let pushed = if is_broken || may_be_reserved {
            push_rewritten(&mut text, object)
        } else {
            text.push_str(object);
            Ok(())
        };
        text.push('\n');
        let scanned = pushed.and_then(|()| self.batch.scan_line(&self.layout, &text, start));
        self.batch.text = text;
        match scanned {
            Ok(end) => {
                self.batch.close_record(end, line);
                self.flush_if_full().map(Ok)
            }
            Err(reason) => {
                self.batch.roll_back();
                Ok(Err(reason))
            }
        }
    }

    pub fn reject(&mut self, reject: Reject) -> Result<()> {
        self.send(Item::Reject(Box::new(reject)))
    }

    /// Hands on any item, after the records so far.
    pub fn send(&mut self, item: Item) -> Result<()> {
        if let Item::Table(table) = item {
            return self.table(table);
        }
        if let Item::Change(change) = &item {
            self.in_pairs = change.with_old;
        }
        self.flush()?;
        (self.receiver)(item)
    }

    /// Hands on the records so far.
    pub fn flush(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let successor = self.batch.successor();
        (self.receiver)(Item::Records(std::mem::replace(&mut self.batch, successor)))
    }

    #[inline(always)]
    fn flush_if_full(&mut self) -> Result<()> {
        crate::simd::prepare_to_write(self.batch.text.as_bytes().as_ptr_range().end);
        if self.batch.is_full() && !(self.in_pairs && self.batch.len() % 2 == 1) {
            self.flush()
        } else {
            Ok(())
        }
    }
}

/// The table and source that an emitter has reached.
pub struct Template {
    layout: Layout,
    table: Arc<Table>,
    source: Option<Arc<str>>,
}

impl Template {
    pub fn emitter<'a>(&self, receiver: impl FnMut(Item) -> Result<()> + 'a) -> Emitter<'a> {
        let batch = Batch { table: self.table.clone(), source: self.source.clone(), ..Batch::default() };
        Emitter {
            receiver: Box::new(receiver),
            layout: self.layout.clone(),
            batch,
            in_pairs: false,
            declined: 0,
        }
    }
}

/// Appends an object on one line, with its keys as they must be on the wire.
fn push_rewritten(text: &mut String, object: &str) -> Result<(), String> {
    let members = Raw::parse(object)?.members().ok_or("not a JSON object")?;
    text.push('{');
    for (index, (name, value)) in members.iter().enumerate() {
        text.push_str(if index == 0 { "" } else { "," });
        json::push_string(text, &json::wire_name(name));
        text.push(':');
        text.push_str(&json::compact(value.json()));
    }
    text.push('}');
    Ok(())
}

#[inline]
fn check_length(bytes: usize, line: u64) -> Result<()> {
    if bytes >= MAX_LINE_BYTES {
        fail!("the record at line {line} is over the limit of {} MiB", MAX_LINE_BYTES >> 20);
    }
    Ok(())
}

/// A record being built. Give it a value for each column in order, then any other fields.
pub struct Row<'e, 'a> {
    emitter: &'e mut Emitter<'a>,
    start: usize,
    column: usize,
    line: u64,
    finished: bool,
}

impl Row<'_, '_> {
    /// Fills the next column with what `write` appends, which must be valid JSON on one line.
    #[inline(always)]
    pub fn with(&mut self, write: impl FnOnce(&mut String)) {
        let Emitter { layout, batch, .. } = &mut *self.emitter;
        let key = &layout.keys[self.column];
        if batch.text.len() == self.start + 1 {
            batch.text.push_str(&key[1..]);
        } else {
            layout.padded_keys[self.column].push(&mut batch.text);
        }
        let start = batch.text.len();
        write(&mut batch.text);
        batch.spans.push(Span::new(start..batch.text.len()));
        self.column += 1;
    }

    /// Fills the next columns from `columns` of a record, in one copy where they lie side by side.
    /// All but the first must have the same names in both tables.
    #[inline]
    pub fn splice(&mut self, record: Record<'_>, columns: Range<usize>) {
        let Emitter { layout, batch, .. } = &mut *self.emitter;
        let Some((key, others)) = layout.keys[self.column..][..columns.len()].split_first() else { return };
        let before = batch.text.len();
        batch.text.push_str(if before == self.start + 1 { &key[1..] } else { key });
        if batch.push_run(record, columns.clone(), others) {
            self.column += columns.len();
            return;
        }
        batch.text.truncate(before);
        for column in columns {
            match record.get(column) {
                Some(value) => self.raw(value),
                None => self.missing(),
            }
        }
    }

    /// Leaves the next column's field out.
    #[inline]
    pub fn missing(&mut self) {
        self.emitter.batch.spans.push(Span::MISSING);
        self.column += 1;
    }

    #[inline(always)]
    pub fn raw(&mut self, value: Raw<'_>) {
        self.with(|text| text.push_str(value.json()));
    }

    #[inline]
    pub fn null(&mut self) {
        self.raw(Raw::NULL);
    }

    #[inline]
    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.raw(Raw::trusted(itoa::Buffer::new().format(number)));
    }

    #[inline]
    pub fn string(&mut self, value: &str) {
        self.with(|text| json::push_string(text, value));
    }

    pub fn bytes(&mut self, value: &[u8]) {
        self.with(|text| codec::push_quoted(text, value));
    }

    #[inline]
    pub fn value(&mut self, value: &Value<'_>) {
        self.with(|text| value.push_json(text));
    }

    /// Adds a field that is no column, and that the record does not have yet.
    pub fn extra(&mut self, name: &str, value: Raw<'_>) {
        let batch = &mut self.emitter.batch;
        if batch.text.len() > self.start + 1 {
            batch.text.push(',');
        }
        json::push_string(&mut batch.text, &json::wire_name(name));
        batch.text.push(':');
        let start = batch.text.len();
        batch.text.push_str(value.json());
        batch.extras.push((name.to_string(), Span::new(start..batch.text.len())));
    }

    /// Completes the record. Columns that were given no value are missing.
    #[inline]
    pub fn finish(mut self) -> Result<()> {
        while self.column < self.emitter.layout.keys.len() {
            self.missing();
        }
        let batch = &mut self.emitter.batch;
        batch.text.push_str("}\n");
        check_length(batch.text.len() - self.start, self.line)?;
        batch.close_record(batch.text.len(), self.line);
        self.finished = true;
        self.emitter.flush_if_full()
    }
}

impl Drop for Row<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        if !self.finished {
            self.emitter.batch.roll_back();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Column, Type};

    fn emitted(fill: impl FnOnce(&mut Emitter<'_>)) -> Batch {
        let mut last = Batch::default();
        let mut emitter = Emitter::new(|item| {
            if let Item::Records(batch) = item {
                last = batch;
            }
            Ok(())
        });
        let columns = ["a", "b", "c", "d"].map(|name| Column::new(name, Type::Json));
        emitter.table(Arc::new(Table::new("t", columns.into()))).unwrap();
        fill(&mut emitter);
        emitter.flush().unwrap();
        drop(emitter);
        last
    }

    #[test]
    fn a_patch_moves_the_values_after_it() {
        let lines =
            [r#"{"a":1,"b":2,"c":333,"d":4}"#, r#"{"c":3,"a":1}"#, r#"{"a":1}"#, r#"{"d":4,"a":1, "c":3}"#];
        let input = emitted(|out| lines.iter().for_each(|line| out.object(1, line).unwrap().unwrap()));
        let changes = [(0, Some(Raw::NULL)), (2, Some(Raw::trusted("7")))];
        let output = emitted(|out| {
            input.records().for_each(|record| _ = out.patch(record, changes.into_iter()).unwrap())
        });
        assert_eq!(output.text(), "{\"a\":null,\"b\":2,\"c\":7,\"d\":4}\n{\"d\":4,\"a\":null, \"c\":7}\n");
        let values: Vec<_> =
            output.records().flat_map(Record::values).map(|value| value.map_or("-", Raw::json)).collect();
        assert_eq!(values, ["null", "2", "7", "4", "null", "-", "7", "4"]);
    }
}
