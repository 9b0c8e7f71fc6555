//! Reads a stream, and reports its end only once the seal holds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cdm_base::{Error, Kind, Result, fail};
use encoding_rs::{Encoding, UTF_8};

use crate::control::Upcoming;
use crate::lines::LineBuffer;
use crate::origin::{Lines, Origin};
use crate::seal::{LINE_TOOL_HINT, Tally};
use crate::table::Layout;
use crate::{
    Batch, Begin, CHANGES, CHECKPOINTS, ControlLine, End, Feed, Item, Raw, Reject, SchemaLine, SchemaMemory,
    Shape, Table, VERSION, scan,
};

const SAMPLE_BYTES: usize = 1 << 20;
/// How long records with no table wait for more of their kind, before their columns are guessed.
const SAMPLE_PATIENCE: Duration = Duration::from_secs(1);

pub struct Reader {
    input: LineBuffer,
    begin: Option<Begin>,
    end: Option<End>,
    lines_read: u64,
    tally: Tally,
    /// Lines of plain NDJSON that were no records.
    bad_lines: u64,
    /// An empty batch of the current table.
    template: Option<Batch>,
    layout: Layout,
    origin: Origin,
    schemas: SchemaMemory,
    has_paused: bool,
}

impl Reader {
    /// Waits for the first line, which tells a sealed stream from plain NDJSON.
    pub fn open(feed: impl Feed + Send + 'static) -> Result<Self> {
        let reason = "no input: the stage before this one probably never started";
        Self::open_if_any(feed)?.ok_or_else(|| Error::failed(reason))
    }

    /// Like [`Reader::open`], with `None` for input that has no lines.
    pub fn open_if_any(feed: impl Feed + Send + 'static) -> Result<Option<Self>> {
        let mut reader = Self {
            input: LineBuffer::new(Box::new(feed)),
            begin: None,
            end: None,
            lines_read: 0,
            tally: Tally::default(),
            bad_lines: 0,
            template: None,
            layout: Layout::default(),
            origin: Origin::new(None, 1),
            schemas: SchemaMemory::default(),
            has_paused: false,
        };
        reader.wait_for_line()?;
        if let Some((encoding, mark)) = Encoding::for_bom(reader.input.lines())
            && encoding == UTF_8
        {
            reader.input.consume(mark);
        }
        if !reader.skip_blank_lines()? {
            return Ok(None);
        }
        let first = String::from_utf8_lossy(reader.input.line()).into_owned();
        match ControlLine::recognise(&first) {
            Some(control) if control.kind == "begin" => {
                reader.begin = Some(supported(control.decode()?)?);
                reader.skip_line();
            }
            None if reader.input.was_cut && "{\"_cdm\":".starts_with(&first) => return Err(cut_short()),
            _ => reader.origin.source = Some("stdin".into()),
        }
        Ok(Some(reader))
    }

    /// `None` for plain NDJSON.
    pub fn begin(&self) -> Option<&Begin> {
        self.begin.as_ref()
    }

    /// The totals, once [`Reader::read`] has returned `None`.
    pub fn end(&self) -> Option<&End> {
        self.end.as_ref()
    }

    /// The next item, or `None` once the whole stream has arrived.
    pub fn read(&mut self) -> Result<Option<Item>> {
        while self.end.is_none() {
            if !self.input.lines().is_empty() {
                if let Some(item) = self.next_item()? {
                    self.has_paused = false;
                    self.tally.count(&item).map_err(|error| self.here(error))?;
                    return Ok(Some(item));
                }
            } else if self.input.at_end {
                self.end_of_input()?;
            } else if !self.has_paused && !self.input.ready(Duration::ZERO)? {
                self.has_paused = true;
                return Ok(Some(Item::Pause));
            } else {
                self.input.fill()?;
            }
        }
        Ok(None)
    }

    fn end_of_input(&mut self) -> Result<()> {
        if self.begin.is_some() {
            return Err(cut_short());
        }
        let records = self.tally.records;
        self.end = Some(End { records, read: records + self.bad_lines, ..End::default() });
        Ok(())
    }

    fn next_item(&mut self) -> Result<Option<Item>> {
        let text = self.input.text();
        let Some(line) = memchr::memchr(b'\n', text.as_bytes()).map(|end| &text[..end]) else {
            return self.bad_line("not UTF-8 text; to read another encoding use cdm-read --encoding".into());
        };
        if line.trim_ascii().is_empty() {
            self.skip_line();
            return Ok(None);
        }
        let length = line.len() + 1;
        let Some(control) = ControlLine::recognise(line) else {
            return if self.template.is_some() { self.records() } else { self.guess_table() };
        };
        // Chunks are most of a stream of files, so they alone are decoded without a copy.
        let item = if control.kind == "chunk" && self.begin.is_some() {
            control.chunk().map(|chunk| Some(Item::Chunk(chunk)))
        } else if let Some(lines) = Lines::short(line).filter(|_| self.begin.is_some()) {
            self.origin.follow(lines);
            Ok(None)
        } else {
            let line = line.to_string();
            self.control(&line)
        };
        self.input.consume(length);
        self.lines_read += 1;
        let item = item.map_err(|error| self.here(error))?;
        if self.end.is_some() && self.skip_blank_lines()? {
            self.end = None;
            fail!("input follows the end line; to join streams, give cdm-read several sources");
        }
        Ok(item)
    }

    fn control(&mut self, line: &str) -> Result<Option<Item>> {
        let Some(control) = ControlLine::recognise(line) else { return Ok(None) };
        Ok(Some(match control.kind.as_str() {
            "error" => return Err(control.failure()),
            "receipt" => fail!("this is the receipt of a cdm-write, not data; only cdm-mark reads it"),
            kind if self.begin.is_none() => {
                fail!("a control line ({kind:?}) with no begin line before it; {LINE_TOOL_HINT}")
            }
            "begin" => fail!("a second begin line: the stream before it was cut short"),
            "end" => {
                let mut end: End = control.decode()?;
                self.tally.check(&end)?;
                if end.read == 0 {
                    end.read = [end.files, end.filtered, end.rejected]
                        .into_iter()
                        .fold(end.records, u64::saturating_add);
                }
                self.end = Some(end);
                return Ok(None);
            }
            "upcoming" => {
                let Upcoming::<Table> { tables } = control.decode()?;
                Item::Upcoming(tables.into_iter().map(Arc::new).collect())
            }
            "schema" => Item::Schema(SchemaLine(Raw::parse(line).map_err(Error::failed)?.json().into())),
            "table" => return self.table_line(control.decode()?),
            "lines" => {
                self.origin.follow(control.decode()?);
                return Ok(None);
            }
            "change" if !self.begin.as_ref().is_some_and(Begin::has_changes) => {
                fail!("a change line, in a stream whose begin line does not require {CHANGES:?}")
            }
            "change" if self.template.is_none() => fail!("a change line with no table line before it"),
            "change" => Item::Change(control.decode()?),
            "checkpoint" => Item::Checkpoint(control.decode()?),
            "file" => Item::File(control.decode()?),
            "eof" => Item::Eof(control.decode()?),
            "state" => Item::State(control.decode()?),
            "reject" => {
                let mut reject: Box<Reject> = control.decode()?;
                self.schemas.restore(&mut reject);
                if reject.stage.is_empty() {
                    reject.stage = "unknown".into();
                }
                Item::Reject(reject)
            }
            "" => fail!("a control line with no kind"),
            _ => Item::Unknown(Raw::parse(line).map_err(Error::failed)?.json().to_string()),
        }))
    }

    fn table_line(&mut self, mut table: Table) -> Result<Option<Item>> {
        let source = table.extra.shift_remove("source");
        let line = table.extra.shift_remove("line").and_then(|line| line.as_u64());
        self.origin =
            Origin::new(source.as_ref().and_then(|s| s.as_str()).map(Into::into), line.unwrap_or(1));
        if let Some(batch) = self.template.as_ref().filter(|batch| *batch.table == table) {
            // The same table again ends a change.
            return Ok(self.tally.change.is_some().then(|| Item::Table(batch.table.clone())));
        }
        self.start_table(table)
    }

    fn start_table(&mut self, table: Table) -> Result<Option<Item>> {
        self.layout = Layout::new(&table)?;
        let table = Arc::new(table);
        self.template = Some(Batch { table: table.clone(), ..Batch::default() });
        Ok(Some(Item::Table(table)))
    }

    fn guess_table(&mut self) -> Result<Option<Item>> {
        let started = Instant::now();
        while !self.input.at_end
            && self.input.lines().len() < SAMPLE_BYTES
            && let Some(patience) = SAMPLE_PATIENCE.checked_sub(started.elapsed())
            && self.input.ready(patience)?
        {
            self.input.fill()?;
        }
        let mut shape = Shape::default();
        let mut budget = SAMPLE_BYTES;
        for line in
            self.input.lines().split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok())
        {
            if budget == 0 || ControlLine::recognise(line).is_some() {
                break;
            }
            budget = budget.saturating_sub(line.len() + 1);
            // A line that is no record is reported when its turn comes.
            let mut fields = Vec::new();
            let is_record = scan::members(line, |name, place| {
                fields.push((name.to_string(), Raw::trusted(&line[place])));
                Ok(())
            });
            fields.iter().filter(|_| is_record.is_ok()).for_each(|(name, value)| shape.observe(name, *value));
        }
        self.start_table(shape.table(""))
    }

    /// Takes the records that are next, up to the first line of another sort.
    fn records(&mut self) -> Result<Option<Item>> {
        let in_pairs = self.tally.change.as_ref().is_some_and(|change| change.with_old);
        if in_pairs && !self.input.at_end && !has_two_lines(self.input.lines()) {
            return self.input.fill().map(|_| None);
        }
        let Some(template) = &mut self.template else { return Ok(None) };
        let mut batch = std::mem::take(template);
        batch.source.clone_from(&self.origin.source);
        let ((text, padded), mut at, mut failure) = (self.input.padded_text(), 0, None);
        let mut next_line = || {
            self.lines_read += 1;
            if self.begin.is_some() { self.origin.next_line() } else { self.lines_read }
        };
        while at < text.len() && !starts_control_line(&text[at..]) {
            let may_end_here = if in_pairs { batch.len() % 2 == 0 && !batch.is_empty() } else { true };
            if may_end_here && (batch.is_full() || in_pairs && !has_two_lines(&text.as_bytes()[at..])) {
                break;
            }
            if !in_pairs {
                let next = batch.scan_run(&self.layout, padded, at..text.len(), &mut next_line);
                if next > at {
                    at = next;
                    continue;
                }
            }
            match batch.scan_line(&self.layout, text, at) {
                Ok(next) => at = next,
                Err(reason) => {
                    failure = Some(reason);
                    break;
                }
            }
            batch.close_record(at, next_line());
        }
        *template = batch.successor();
        batch.text.push_str(&text[..at]);
        self.input.consume(at);
        if batch.is_empty() {
            return self.bad_line(failure.unwrap_or_else(|| "a damaged control line".into()));
        }
        Ok(Some(Item::Records(batch)))
    }

    fn bad_line(&mut self, reason: String) -> Result<Option<Item>> {
        let reject = Reject::new(&reason)
            .at(Some("stdin"), self.lines_read + 1)
            .raw(self.input.line().trim_ascii_end());
        self.skip_line();
        if self.begin.is_some() {
            return Err(self.here(Error::failed(reason)));
        }
        self.bad_lines += 1;
        Ok(Some(Item::Reject(Box::new(reject))))
    }

    /// Places an error at the line that was just consumed.
    fn here(&self, error: Error) -> Error {
        let is_last = self.input.was_cut && self.input.lines().is_empty();
        match error.kind() {
            Kind::Failed if is_last && self.begin.is_some() => cut_short(),
            _ => error.context(format_args!("line {} of the stream", self.lines_read)),
        }
    }

    fn skip_line(&mut self) {
        self.input.consume(self.input.line().len() + 1);
        self.lines_read += 1;
    }

    fn wait_for_line(&mut self) -> Result<bool> {
        while self.input.lines().is_empty() && !self.input.at_end {
            self.input.fill()?;
        }
        Ok(!self.input.lines().is_empty())
    }

    /// Returns whether another line follows them.
    fn skip_blank_lines(&mut self) -> Result<bool> {
        while self.wait_for_line()? {
            if !self.input.line().trim_ascii().is_empty() {
                return Ok(true);
            }
            self.skip_line();
        }
        Ok(false)
    }
}

/// Rules out nearly every record by its third byte, before any parsing.
#[inline]
fn starts_control_line(text: &str) -> bool {
    let is_plainly_a_record =
        matches!(text.as_bytes(), [b'{', b'"', third, ..] if !matches!(third, b'_' | b'\\'));
    !is_plainly_a_record
        && text.split_once('\n').is_some_and(|(line, _)| ControlLine::recognise(line).is_some())
}

fn has_two_lines(bytes: &[u8]) -> bool {
    memchr::memchr_iter(b'\n', bytes).nth(1).is_some()
}

fn cut_short() -> Error {
    // Ctrl-C reaches every stage at once, and the earlier one may be the first to act on it.
    if let Err(interrupted) = cdm_base::interrupt::sleep(std::time::Duration::from_millis(50)) {
        return interrupted;
    }
    Error::failed(
        "the stream stops before its end line: an earlier stage died or was killed; \
         if it was cut on purpose, give cdm-read --limit instead",
    )
}

fn supported(begin: Begin) -> Result<Begin> {
    if begin.version > VERSION {
        fail!("the stream has version {}, and this cdm reads up to {VERSION}; upgrade cdm", begin.version);
    }
    if let Some(feature) = begin.requires.iter().find(|name| ![CHANGES, CHECKPOINTS].contains(&name.as_str()))
    {
        fail!("the stream requires {feature:?}, which this cdm does not know; upgrade cdm");
    }
    Ok(begin)
}
