//! Runs a list of operations on each record, and splices their results between the untouched bytes.
//!
//! No operation overwrites a value. Each writes a slot of its own, so the record stays as it was received.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use cdm_base::{Error, Result};
use cdm_stream::{Batch, Change, Emitter, Item, Raw, Record, Reject, Table};

use crate::memo::Memo;
use crate::plan_changes::PlanImages;
use crate::{Counts, Inputs, Step, changes};

/// Each patched value may move every other, so many of them are cheaper as a new row.
const MOST_PATCHES: usize = 6;

/// Where a column's value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Input(usize),
    Made(usize),
}

/// Why an operation could not handle a record.
#[derive(Debug)]
pub enum Fault {
    Reject(Box<Reject>),
    /// Ends the job, whatever its error limit.
    Fatal(Error),
}

impl Fault {
    /// The reason must quote no data.
    pub fn reject(reason: impl Into<String>) -> Self {
        Self::Reject(Box::new(Reject::new(reason)))
    }

    /// Names the field at fault, unless one is named already.
    pub fn in_field(self, name: &str, value: Option<Raw<'_>>) -> Self {
        match self {
            Self::Reject(ref reject) if reject.field.is_some() => self,
            Self::Reject(reject) => Self::Reject(Box::new(reject.field(name, value.map(Raw::json)))),
            Self::Fatal(error) => Self::Fatal(error.context(format_args!("field {name:?}"))),
        }
    }

    pub(crate) fn into_reject(self, record: Record<'_>) -> Result<Reject> {
        match self {
            Self::Reject(fault) => {
                let Reject { reason, field, value, detail, .. } = *fault;
                Ok(Reject { field, value, detail, ..record.reject(reason) })
            }
            Self::Fatal(error) => Err(Error::failed(record.reject(error.message()).describe())),
        }
    }
}

/// One record on its way through the operations.
pub struct Work<'a> {
    pub(crate) record: Record<'a>,
    /// A field that the record lacks has a value, which the log left out.
    pub(crate) is_partial: bool,
    /// JSON text; empty for a missing field.
    made: Vec<String>,
    /// For each of those.
    memos: Vec<Memo>,
    /// The names and JSON text of the fields that are not columns.
    pub extras: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> Work<'a> {
    #[inline(always)]
    pub(crate) fn start(&mut self, record: Record<'a>) {
        self.record = record;
        self.made.iter_mut().for_each(String::clear);
        if !self.extras.is_empty() || record.extras().len() > 0 {
            self.extras.clear();
            self.extras.extend(record.extras().map(|(name, value)| (name.into(), value.json().into())));
        }
    }

    /// Whether the log left out one of these.
    #[inline]
    pub(crate) fn lacks(&self, inputs: &Inputs) -> bool {
        self.is_partial && inputs.columns.iter().any(|&column| self.record.get(column).is_none())
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> Option<Raw<'_>> {
        match slot {
            Slot::Input(column) => self.record.get(column),
            Slot::Made(index) => {
                Some(self.made[index].as_str()).filter(|json| !json.is_empty()).map(Raw::trusted)
            }
        }
    }

    /// Sets a slot from [`crate::Planner::put`] to what `write` appends.
    #[inline(always)]
    pub fn fill<T>(&mut self, slot: Slot, write: impl FnOnce(&Self, &mut String) -> T) -> T {
        let Slot::Made(index) = slot else { unreachable!("the input is never written") };
        let mut json = std::mem::take(&mut self.made[index]);
        let outcome = write(self, &mut json);
        self.made[index] = json;
        outcome
    }

    /// Like [`Work::fill`], for a result that depends on nothing but the value of an input column.
    #[inline(always)]
    pub(crate) fn fill_remembering(
        &mut self,
        slot: Slot,
        column: usize,
        write: impl FnOnce(&Self, &mut String) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (Slot::Made(index), Some(value)) = (slot, self.record.get(column)) else {
            return self.fill(slot, write);
        };
        if let Some(result) = self.memos[index].get(value.json()) {
            self.made[index].push_str(result);
            return Ok(());
        }
        self.fill(slot, write)?;
        self.memos[index].note(value.json(), &self.made[index]);
        Ok(())
    }
}

pub(crate) type Operation = Box<dyn Fn(&mut Work<'_>) -> Result<(), Fault> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Operations {
    pub list: Vec<Operation>,
    pub slots_made: usize,
}

impl Operations {
    pub fn work<'a>(&self, record: Record<'a>) -> Work<'a> {
        let (made, memos) = (vec![String::new(); self.slots_made], vec![Memo::default(); self.slots_made]);
        Work { record, is_partial: false, made, memos, extras: Vec::new() }
    }

    /// Calls `visit` with each record, once the operations have run on it.
    #[inline]
    pub fn run<'a>(
        &self,
        batch: &'a Batch,
        mut visit: impl FnMut(&Work<'a>, Result<(), Fault>) -> Result<()>,
    ) -> Result<()> {
        let Some(record) = batch.records().next() else { return Ok(()) };
        let mut work = self.work(record);
        for record in batch.records() {
            work.start(record);
            let outcome = self.list.iter().try_for_each(|operation| operation(&mut work));
            visit(&work, outcome)?;
        }
        Ok(())
    }
}

enum Piece {
    /// Neighbouring columns of the input.
    Untouched(Range<usize>),
    Made(Slot),
}

pub(crate) struct Plan {
    pub table: Arc<Table>,
    pub slots: Vec<Slot>,
    /// Of each column, in a stream of changes.
    pub inputs: Vec<Inputs>,
    names: HashSet<String>,
    pub operations: Operations,
    pieces: Vec<Piece>,
    /// The columns that change, for a plan that does nothing else.
    patches: Option<Vec<(usize, Slot)>>,
}

impl Plan {
    /// `slots` has the place of each of `table`'s columns.
    pub fn new(
        input: &Table,
        table: Table,
        slots: &[Slot],
        inputs: Vec<Inputs>,
        operations: Operations,
    ) -> Self {
        let mut pieces = Vec::new();
        for (&slot, name) in slots.iter().zip(table.names()) {
            match (slot, pieces.last_mut()) {
                (Slot::Input(at), Some(Piece::Untouched(run)))
                    if run.end == at && input.columns[at].name == name =>
                {
                    run.end += 1;
                }
                (Slot::Input(at), _) => pieces.push(Piece::Untouched(at..at + 1)),
                (Slot::Made(_), _) => pieces.push(Piece::Made(slot)),
            }
        }
        let changed: Vec<_> =
            slots.iter().copied().enumerate().filter(|&(at, slot)| slot != Slot::Input(at)).collect();
        let patches = (changed.len() <= MOST_PATCHES && table.names().eq(input.names())).then_some(changed);
        Self {
            slots: slots.into(),
            inputs,
            patches,
            names: table.names().map(Into::into).collect(),
            table: Arc::new(table),
            operations,
            pieces,
        }
    }

    #[inline]
    pub fn check_extras(&self, work: &Work<'_>) -> Result<(), Fault> {
        match work.extras.iter().find(|(name, _)| self.names.contains(&**name)) {
            None => Ok(()),
            Some((name, value)) => Err(Fault::reject("the record already has a field of this name")
                .in_field(name, Some(Raw::trusted(value)))),
        }
    }

    #[inline]
    pub fn emit(&self, work: &Work<'_>, out: &mut Emitter<'_>) -> Result<()> {
        if let Some(patches) = &self.patches
            && work.extras.is_empty()
            && out.patch(work.record, patches.iter().map(|&(column, slot)| (column, work.get(slot))))?
        {
            return Ok(());
        }
        let mut row = out.row(work.record.line());
        for piece in &self.pieces {
            match piece {
                Piece::Untouched(columns) => row.splice(work.record, columns.clone()),
                Piece::Made(slot) => match work.get(*slot) {
                    Some(value) => row.raw(value),
                    None => row.missing(),
                },
            }
        }
        work.extras.iter().for_each(|(name, value)| row.extra(name, Raw::trusted(value)));
        row.finish()
    }
}

impl Step for Plan {
    fn table(&self) -> &Arc<Table> {
        &self.table
    }

    fn apply(&self, batch: &Batch, out: &mut Emitter<'_>) -> Result<u64> {
        // While the new values are as long as the old ones, as after a mask, they go into one copy of the batch.
        let (mut copy, mut edited) = (None::<Batch>, 0);
        let mut patches = self.patches.as_deref();
        let send = |copy: Option<Batch>, edited, out: &mut Emitter<'_>| {
            let Some(mut copy) = copy.filter(|_| edited > 0) else { return Ok(()) };
            copy.truncate(edited);
            out.send(Item::Records(copy))
        };
        self.operations.run(batch, |work, outcome| {
            if let Some(changed) = patches {
                if outcome.is_ok() && work.extras.is_empty() && work.record.extras().len() == 0 {
                    let copy = copy.get_or_insert_with(|| batch.clone().with_table(self.table.clone()));
                    let overwrite = |&(column, slot): &(usize, Slot)| {
                        work.get(slot).is_some_and(|value| copy.overwrite(edited, column, value))
                    };
                    if changed.iter().all(overwrite) {
                        edited += 1;
                        return Ok(());
                    }
                }
                patches = None;
                send(copy.take(), edited, out)?;
            }
            match outcome.and_then(|()| self.check_extras(work)) {
                Ok(()) => self.emit(work, out),
                Err(fault) => out.reject(fault.into_reject(work.record)?),
            }
        })?;
        send(copy, edited, out)?;
        Ok(0)
    }

    fn carry(&self, change: &Change, batch: &Batch, out: &mut Emitter<'_>) -> Result<Counts> {
        let Some(first) = batch.records().next() else { return Ok(Counts::default()) };
        changes::carry(&mut PlanImages::new(self, first), change, batch, out)
    }
}
