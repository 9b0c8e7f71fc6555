//! Sends batches, checks the answer for every row, and resends what the server had no room for.

use std::collections::{HashMap, HashSet};

use cdm_base::{Context, Error, Result, fail, interrupt};
use cdm_bulk::{Outcome, RowWriter, Size};

use crate::attributes::{self, Attributes};
use crate::client::Client;
use crate::failure::{Cause, Failure};
use crate::messages::*;
use crate::plain::{self, Cell, Row};
use crate::series;

const MOST_WRITES: usize = 200;
const MOST_READS: usize = 100;
const MOST_CELLS: usize = 1024;
/// A request may hold 4 MB. Cells need more than 200 to fill one, since those of a row travel together.
pub const REQUEST: Size = Size { rows: 10 * MOST_WRITES, bytes: 3 << 20 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Under a key that is taken, the same row is skipped and another is rejected.
    Insert,
    Skip,
    Put,
    /// A put whose key the server completes, so that a repeat makes a second row.
    Generate,
    Update,
    Cells,
    Points,
    /// Of each row's key.
    Delete,
}

/// One row of a request.
#[derive(Debug, Clone)]
struct Change {
    /// Positions among the rows: one, or several cells of one row.
    members: Vec<usize>,
    /// An update that sets nothing creates no row, so it first tries to insert the bare key.
    inserts_key: bool,
}

#[derive(Clone)]
pub struct Writer {
    pub client: Client,
    pub table: String,
    pub method: Method,
}

impl RowWriter for Writer {
    fn write(&mut self, encoded: &[&[u8]]) -> Result<Vec<Outcome>> {
        let mut rows: Vec<Row<'_>> = encoded
            .iter()
            .map(|bytes| Ok(plain::read(bytes)?.pop().unwrap_or_default()))
            .collect::<Result<_>>()?;
        let points = rows.iter_mut().filter(|_| self.method == Method::Points);
        let carried = Vec::from_iter(points.map(attributes::take));
        let mut pending =
            Rows { writer: self, encoded, rows, outcomes: vec![Outcome::Written; encoded.len()] };
        pending.requests().into_iter().try_for_each(|changes| pending.settle(changes))?;
        let mut series = Attributes::new();
        for (at, own) in
            carried.into_iter().enumerate().filter(|(at, _)| pending.outcomes[*at] == Outcome::Written)
        {
            series.extend(own.map(|own| (attributes::series_of(&pending.rows[at]), own)));
        }
        attributes::store(&self.client, &self.table, series)
            .context("setting the attributes of series, which cdm-map --drop _attributes leaves out")?;
        Ok(pending.outcomes)
    }
}

struct Rows<'a> {
    writer: &'a Writer,
    encoded: &'a [&'a [u8]],
    rows: Vec<Row<'a>>,
    outcomes: Vec<Outcome>,
}

impl Rows<'_> {
    /// No request has a key twice: a table with an index refuses that, and a resend could overtake.
    fn requests(&self) -> Vec<Vec<Change>> {
        let method = self.writer.method;
        let (mut requests, mut changes) = (Vec::new(), Vec::<Change>::new());
        let (mut by_key, mut versions) = (HashMap::new(), HashSet::new());
        for (index, row) in self.rows.iter().enumerate() {
            let version = row.cells.first().map(|cell| (row.identity, cell.name, cell.timestamp));
            let earlier = by_key.get(row.identity).filter(|_| method != Method::Generate).copied();
            let joins = |&at: &usize| {
                method == Method::Cells
                    && changes[at].members.len() < MOST_CELLS
                    && !versions.contains(&version)
            };
            if let Some(at) = earlier.filter(joins) {
                changes[at].members.push(index);
            } else {
                if earlier.is_some() || changes.len() == MOST_WRITES {
                    requests.push(std::mem::take(&mut changes));
                    by_key.clear();
                    versions.clear();
                }
                by_key.insert(row.identity, changes.len());
                let inserts_key =
                    method == Method::Update && row.cells.iter().all(|cell| cell.value.is_none());
                changes.push(Change { members: vec![index], inserts_key });
            }
            versions.extend((method == Method::Cells).then_some(version));
        }
        requests.push(changes);
        requests
    }

    /// Gives every member of the changes its outcome.
    fn settle(&mut self, mut pending: Vec<Change>) -> Result<()> {
        let method = self.writer.method;
        let (mut patience, mut may_have_landed, mut taken) =
            (self.writer.client.patience(), false, Vec::new());
        while !pending.is_empty() {
            interrupt::check()?;
            let outcomes = match self.send(&pending) {
                Ok(outcomes) => outcomes,
                // One bad row can make the server refuse all.
                Err(failure) if failure.cause == Cause::Content && pending.len() > 1 => {
                    let second = pending.split_off(pending.len() / 2);
                    self.settle(pending)?;
                    self.settle(second)?;
                    break;
                }
                Err(failure) => vec![Some(failure); pending.len()],
            };
            let (sent, mut again, mut delay) = (pending.len(), Vec::new(), None);
            for (change, failure) in pending.into_iter().zip(outcomes) {
                let (Some(failure), first) = (failure, change.members[0]) else { continue };
                match failure.cause {
                    Cause::KeyTaken if change.inserts_key && self.rows[first].cells.is_empty() => {}
                    Cause::KeyTaken if change.inserts_key => {
                        again.push(Change { inserts_key: false, ..change })
                    }
                    Cause::KeyTaken if method == Method::Skip => self.outcomes[first] = Outcome::Skipped,
                    Cause::KeyTaken if method == Method::Insert => taken.push(first),
                    Cause::Content if change.members.len() > 1 => {
                        for half in change.members.chunks(change.members.len().div_ceil(2)) {
                            self.settle(vec![Change { members: half.to_vec(), inserts_key: false }])?;
                        }
                    }
                    Cause::Content => {
                        self.outcomes[first] =
                            Outcome::Rejected { reason: failure.summary, detail: Some(failure.detail) };
                    }
                    Cause::Unknown if method == Method::Generate => {
                        fail!(
                            "{}; the last rows may be stored, and resending them would double them",
                            failure.summary
                        )
                    }
                    Cause::Busy | Cause::Unknown => {
                        may_have_landed |= failure.cause == Cause::Unknown;
                        delay = Some(failure);
                        again.push(change);
                    }
                    _ => return Err(failure.into()),
                }
            }
            if again.len() < sent {
                patience.reset();
            }
            delay.map(|failure| patience.wait(failure)).transpose()?;
            pending = again;
        }
        for some in taken.chunks(MOST_READS) {
            for (&index, is_stored) in some.iter().zip(self.are_stored(some)?) {
                self.outcomes[index] = match is_stored {
                    true if may_have_landed => Outcome::Written,
                    true => Outcome::Skipped,
                    false => Outcome::key_taken(),
                };
            }
        }
        Ok(())
    }

    /// One try, with the failure of each change that has one.
    fn send(&self, changes: &[Change]) -> Result<Vec<Option<Failure>>, Failure> {
        let (client, table_name) = (&self.writer.client, self.writer.table.clone());
        if self.writer.method != Method::Points {
            let rows = changes.iter().map(|change| self.row_change(change)).collect();
            let request = BatchWriteRowRequest { tables: vec![TableChanges { table_name, rows }] };
            let rows = outcomes(client.send("BatchWriteRow", &request)?, changes.len())?;
            return Ok(rows.into_iter().map(Result::err).collect());
        }
        let rows_data = series::flat_buffer(changes.iter().map(|change| &self.rows[change.members[0]]));
        let request =
            PutTimeseriesDataRequest { table_name, rows_data, supported_table_version: TABLE_VERSION };
        let reply: PutTimeseriesDataResponse = client.send("PutTimeseriesData", &request)?;
        let mut failures = vec![None; changes.len()];
        for row in reply.failed_rows {
            let failure = failures.get_mut(row.row_index as usize).ok_or_else(miscounted)?;
            *failure = Some(Failure::from_code(&row.error_code, &row.error_message));
        }
        Ok(failures)
    }

    fn row_change(&self, change: &Change) -> RowChange {
        let first = change.members[0];
        let (key, as_encoded) = (&self.rows[first].key, || self.encoded[first].to_vec());
        let (operation, row_existence, row_change) = match self.writer.method {
            _ if change.inserts_key => (PUT, EXPECT_NOT_EXIST, plain::encoded(key, &[])),
            Method::Insert | Method::Skip => (PUT, EXPECT_NOT_EXIST, as_encoded()),
            Method::Put | Method::Generate | Method::Points => (PUT, IGNORE_EXISTENCE, as_encoded()),
            Method::Update => (UPDATE, IGNORE_EXISTENCE, as_encoded()),
            Method::Cells => {
                let cells: Vec<_> =
                    change.members.iter().flat_map(|&at| &self.rows[at].cells).cloned().collect();
                (UPDATE, IGNORE_EXISTENCE, plain::encoded(key, &cells))
            }
            Method::Delete => (DELETE, IGNORE_EXISTENCE, plain::deletion(key)),
        };
        RowChange { operation, row_change, condition: Condition { row_existence } }
    }

    /// For each row that found its key taken, whether the stored one is the same.
    fn are_stored(&self, indices: &[usize]) -> Result<Vec<bool>> {
        fn content<'a>(row: &Row<'a>) -> Vec<Cell<'a>> {
            let mut cells: Vec<_> =
                row.cells.iter().map(|cell| Cell { timestamp: None, ..cell.clone() }).collect();
            cells.sort();
            cells
        }
        let client = &self.writer.client;
        let (mut patience, mut same) = (client.patience(), vec![false; indices.len()]);
        let mut pending: Vec<usize> = (0..indices.len()).collect();
        while !pending.is_empty() {
            let primary_key =
                pending.iter().map(|&at| plain::encoded(&self.rows[indices[at]].key, &[])).collect();
            let keys = TableKeys { table_name: self.writer.table.clone(), primary_key, max_versions: 1 };
            let reply = client.call("BatchGetRow", &BatchGetRowRequest { tables: vec![keys] })?;
            let (found, mut delay) = (outcomes(reply, pending.len()).map_err(Error::from)?, None);
            for (at, outcome) in std::mem::take(&mut pending).into_iter().zip(found) {
                match outcome {
                    Ok(stored) => {
                        same[at] = plain::read(&stored)?.first().map(content)
                            == Some(content(&self.rows[indices[at]]));
                        patience.reset();
                    }
                    Err(failure) => {
                        pending.push(at);
                        delay = Some(failure);
                    }
                }
            }
            delay.map(|failure| patience.wait(failure)).transpose()?;
        }
        Ok(same)
    }
}

fn miscounted() -> Failure {
    Failure::new(Cause::Other, "the server answered for other rows than it was sent")
}

/// Each row's content, or its failure.
pub fn outcomes(reply: BatchResponse, count: usize) -> Result<Vec<Result<Vec<u8>, Failure>>, Failure> {
    let outcome = |row: RowOutcome| match row.error.unwrap_or_default() {
        _ if row.is_ok => Ok(row.row),
        error => Err(Failure::from_code(&error.code, &error.message)),
    };
    let all: Vec<_> = reply.tables.into_iter().flat_map(|table| table.rows).map(outcome).collect();
    if all.len() == count { Ok(all) } else { Err(miscounted()) }
}
