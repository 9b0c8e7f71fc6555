//! A few megabytes of rows as bulk text, with the records that they came from.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use cdm_base::{Context, Result};
use cdm_rows::TableName;
use cdm_stream::{Batch, Reject};

use super::distinct_keys::DistinctKeys;
use super::isolate::{Attempts, Search, Undo};
use crate::{Destination, Fault, FreshLoad, Refusal, Writer};

/// How much bulk text may go as statements in one round trip. For more, a bulk load is faster.
const MOST_BYTES_TOGETHER: usize = 1 << 20;

#[derive(Default)]
pub struct Chunk {
    pub batches: Vec<Batch>,
    /// The size of `batches`.
    pub bytes: usize,
    /// The statement that must give the table its key before these rows.
    add_key: Option<String>,
    /// The name of the stand-in that takes these rows, and that of its table.
    stand_in: Option<[String; 2]>,
    groups: Vec<Group>,
    by_columns: HashMap<Vec<bool>, usize>,
    latest: usize,
}

/// The rows that fill the same columns. The server gives the others their defaults.
pub struct Group {
    columns: Vec<bool>,
    into: Destination,
    pub text: String,
    places: Vec<Place>,
}

struct Place {
    text_end: usize,
    batch: u32,
    record: u32,
}

impl Group {
    /// Ends the line of a record.
    pub fn close(&mut self, batch: usize, record: usize) {
        if self.text.ends_with('\t') {
            self.text.pop();
        }
        self.text.push('\n');
        self.places.push(Place { text_end: self.text.len(), batch: batch as u32, record: record as u32 });
    }
}

impl Chunk {
    /// The group for rows that fill `columns`.
    #[inline]
    pub fn group(&mut self, columns: &[bool], into: impl FnOnce() -> Destination) -> &mut Group {
        if self.groups.get(self.latest).is_none_or(|group| group.columns != columns) {
            self.latest = self.by_columns.get(columns).copied().unwrap_or_else(|| {
                self.by_columns.insert(columns.to_vec(), self.groups.len());
                let (text, places) = Default::default();
                self.groups.push(Group { columns: columns.to_vec(), into: into(), text, places });
                self.groups.len() - 1
            });
        }
        &mut self.groups[self.latest]
    }

    /// Whether the key is sure to take these rows, after all that it has been shown.
    pub fn is_admitted(&self, key: &mut DistinctKeys) -> bool {
        self.groups.iter().all(|group| {
            let mut start = 0;
            let line = |place: &Place| {
                &group.text[std::mem::replace(&mut start, place.text_end)..place.text_end - 1]
            };
            key.admits(&group.into, group.places.iter().map(line))
        })
    }

    /// Takes over the table's key, unless it can wait until after these rows.
    pub fn check_key(&mut self, late: &mut Option<(DistinctKeys, String)>) {
        self.add_key = late.take_if(|(key, _)| !self.is_admitted(key)).map(|(_, statement)| statement);
    }

    pub fn adds_key(&self) -> bool {
        self.add_key.is_some()
    }

    /// Whether no row leaves out any of these slots.
    pub fn always_fills(&self, slots: impl Fn(usize) -> bool) -> bool {
        self.groups
            .iter()
            .all(|group| group.columns.iter().enumerate().all(|(at, &is_filled)| is_filled || !slots(at)))
    }

    pub fn redirect(&mut self, quoted: String, stand_in: &TableName, table: &TableName) {
        self.groups.iter_mut().for_each(|group| group.into.table.clone_from(&quoted));
        self.stand_in = Some([stand_in.name.clone(), table.name.clone()]);
    }

    /// Stores every row that the server will have, and reports each of the others.
    pub fn send<W: Writer>(
        self,
        connection: &mut W,
        undo_by: Undo,
        mut report: impl FnMut(Reject) -> Result<()>,
    ) -> Result<()> {
        // A stand-in is filled in one transaction.
        let undo_by = if self.stand_in.is_some() { Undo::Savepoint } else { undo_by };
        if let Some(statement) = &self.add_key {
            connection.execute(statement).context("adding the key")?;
        }
        for Group { into, text, places, .. } in self.groups {
            let text = Bytes::from(text);
            let mut unexplained = None;
            if !into.columns.is_empty() && !places.is_empty() {
                match connection.load_fresh(&into, text.clone())? {
                    FreshLoad::Done => continue,
                    FreshLoad::Declined => {}
                    FreshLoad::Emptied(refusal) => unexplained = Some(refusal),
                }
            }
            let mut lines = Lines { connection, undo_by, into: &into, text, places: &places, most: None };
            let mut search = Search::new(0..places.len() as u64, u64::MAX);
            while let Some((row, refusal)) = search.next_refused(&mut lines)? {
                unexplained = None;
                let place = &places[row as usize];
                let record = self.batches[place.batch as usize].record(place.record as usize);
                let field = refusal.column.as_ref().and_then(|name| record.table().position(name));
                let [reason, detail] = [refusal.reason, refusal.detail].map(|words| match &self.stand_in {
                    Some([stand_in, table]) => words.replace(stand_in, table),
                    None => words,
                });
                report(match field {
                    Some(field) => record.reject_column(field, reason).detail(detail),
                    None => record.reject(reason).detail(detail),
                })?;
            }
            lines.undo_by.close(lines.connection)?;
            if let Some(refusal) = unexplained {
                return Err(Fault::from(refusal).into());
            }
        }
        Ok(())
    }
}

/// The rows of a group, on their way to the server.
struct Lines<'a, W> {
    connection: &'a mut W,
    undo_by: Undo,
    into: &'a Destination,
    text: Bytes,
    places: &'a [Place],
    most: Option<u64>,
}

impl<W> Lines<'_, W> {
    fn bytes(&self, rows: &Range<u64>) -> Range<usize> {
        let offset = |row: u64| row.checked_sub(1).map_or(0, |before| self.places[before as usize].text_end);
        offset(rows.start)..offset(rows.end)
    }
}

impl<W: Writer> Attempts for Lines<'_, W> {
    fn alone(&mut self, rows: Range<u64>) -> Result<(), Fault> {
        let (into, text) = (self.into, self.text.slice(self.bytes(&rows)));
        self.undo_by.run(self.connection, |connection| {
            if into.columns.is_empty() {
                let inserts = vec![connection.insert_defaults(&into.table); rows.count()];
                return connection.store_each(&inserts).map(drop);
            }
            connection.load(into, text)
        })
    }

    fn most_together(&mut self) -> Result<u64> {
        if let Some(most) = self.most {
            return Ok(most);
        }
        let can = !self.into.columns.is_empty() && self.connection.takes_attempts(&self.text)?;
        let most = if can { MOST_BYTES_TOGETHER / self.text.len().div_ceil(self.places.len()) } else { 0 };
        Ok(*self.most.insert(most as u64))
    }

    fn together(&mut self, ranges: &[Range<u64>]) -> Result<(usize, Option<Refusal>)> {
        let text = &self.text;
        let parts = ranges.iter().map(|rows| std::str::from_utf8(&text[self.bytes(rows)]));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        self.undo_by.enclose(self.connection)?;
        let attempted = self.connection.load_each(self.into, &parts)?;
        Ok((attempted.stored.len(), attempted.refusal))
    }
}
