//! Stores the records of one table line, by arrays of parameters.

mod steps;
mod views;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use cdm_base::{Error, Mode, Result, fail, interrupt};
use cdm_rows::{Counts, Mapping, TableName, Target, keys};
use cdm_sql::{Fault, Refusal, refusal_reason};
use cdm_stream::{Column, Raw, RawKind, Record, Reject, Type, Value};

use super::encode;
use super::load::Traces;
use super::pass::Pass;
use super::read_back::{self, Tally, combined, digest, loose_digest};
use crate::api::{Diagnostic, Parameter};
use crate::select::Rows;
use crate::session::Session;
use crate::slot::Slot;

const MOST_ARRAY_BYTES: usize = 16 << 20;
/// Of one lookup. Oracle takes 1,000 items in a list, SQL Server 2,100 markers, and SQLite nests 1,000 deep.
const MOST_MARKERS: usize = 500;

/// What the load has found out about a table line.
pub struct Plan {
    pub name: TableName,
    pub slots: Vec<Slot>,
    pub mapping: Mapping,
    /// The columns by which a row can be found again. Empty if there are none.
    pub key: Vec<usize>,
    pub reads_back: bool,
    /// `--reset-others`
    pub resets_others: bool,
    /// It has a foreign key to a table of this stream.
    pub has_parents: bool,
    /// It is a view, which may hide a row that has a record's key.
    pub may_hide_keys: bool,
}

/// What has been written to one table.
#[derive(Default)]
pub struct Written {
    pub counts: Counts,
    pub tally: Tally,
    /// Whether a `json` key has come as text like `"1"`, and as another value like `1`.
    key_kinds: [bool; 2],
    /// By key, the rest of the stream's key, where the stored rows are not asked for that.
    rests: HashMap<u64, u64>,
}

struct Row<'b> {
    number: u64,
    record: Record<'b>,
    /// By column. `None` leaves it to its default, or as it is.
    values: Vec<Option<Value<'b>>>,
}

pub struct Inserter<'a> {
    session: &'a Session,
    target: &'a Target,
    plan: &'a Plan,
    traces: &'a Traces,
    table: String,
    /// For each column, the field that fills it.
    fields: Vec<Option<&'a Column>>,
    takes_arrays: bool,
    /// The number of a row that the last statement has added.
    added: Cell<Option<u64>>,
}

fn fault(failure: Diagnostic) -> Fault {
    let what = match (failure.class(), &*failure.state) {
        (_, "23505") => "the key is taken",
        ("23" | "44", _) => "it breaks a key or another constraint",
        ("22" | "01", _) => "a value does not fit its column",
        ("P0" | "45" | "27", _) => "a trigger refused it",
        (_, "54000") => "it is too large",
        _ => return Fault::Failed(failure.into()),
    };
    let (reason, lacks_parent) = (refusal_reason(what, &failure.state), failure.class() == "23");
    Refusal { reason, lacks_parent, detail: failure.message, ..Refusal::default() }.into()
}

fn refused(reason: &str, column: Option<&Slot>) -> Fault {
    Refusal {
        reason: reason.into(),
        column: column.map(|slot| slot.column.name.clone()),
        ..Refusal::default()
    }
    .into()
}

impl<'b> Row<'b> {
    fn value(&self, column: usize) -> &Value<'b> {
        self.values[column].as_ref().unwrap_or(&Value::Null)
    }

    fn columns(&self) -> impl Iterator<Item = usize> {
        (0..self.values.len()).filter(|&at| self.values[at].is_some())
    }
}

impl<'a> Inserter<'a> {
    pub fn new(session: &'a Session, target: &'a Target, plan: &'a Plan, traces: &'a Traces) -> Result<Self> {
        let mut fields = vec![None; plan.slots.len()];
        for (field, &at) in target.table.columns.iter().zip(&plan.mapping.columns) {
            fields[at] = Some(field);
        }
        let takes_arrays = session.product.takes_arrays() && session.statement()?.takes_arrays();
        Ok(Self {
            session,
            target,
            plan,
            traces,
            table: session.table(&plan.name),
            fields,
            takes_arrays,
            added: Cell::new(None),
        })
    }

    /// Each record comes with its number.
    pub fn write<'b>(
        &self,
        records: impl Iterator<Item = (u64, Record<'b>)>,
        written: &mut Written,
        pass: &mut Pass<'_>,
    ) -> Result<()> {
        let (mut rows, mut keys, mut arranged) = (Vec::<Row<'b>>::new(), HashSet::new(), Vec::new());
        for (number, record) in records {
            let fitted = match pass.changed.contains(number) {
                true => Err(record.reject(read_back::CHANGED).into()),
                false => self.fit(record, &mut arranged, written),
            };
            let row = match fitted {
                Ok(values) => Row { number, record, values },
                Err(reject) => {
                    pass.reject(number, *reject)?;
                    continue;
                }
            };
            let Mapping { rest_of_key, guards_stored_rows, .. } = &self.plan.mapping;
            if !rest_of_key.is_empty() && !guards_stored_rows {
                let rest = combined(rest_of_key.iter().map(|&at| digest(Some(row.value(at)))));
                if *written.rests.entry(self.key_of(&row)).or_insert(rest) != rest {
                    pass.reject(number, record.reject(keys::KEY_IS_WIDER))?;
                    continue;
                }
            }
            // One statement has one list of columns, and a key that comes again must find the row before it.
            let key = (self.target.needs_key() || self.avoids_taken_keys(&row)).then(|| self.key_of(&row));
            let has_other_columns = rows.first().is_some_and(|first| !first.columns().eq(row.columns()));
            if has_other_columns || key.is_some_and(|key| keys.contains(&key)) {
                self.flush(std::mem::take(&mut rows), written, pass)?;
                keys.clear();
            }
            if key.is_some_and(|key| pass.deferred_keys.contains(&key)) {
                pass.deferred.insert(number);
                continue;
            }
            keys.extend(key);
            rows.push(row);
        }
        self.flush(rows, written, pass)
    }

    /// Without savepoints a refusal costs a pass, so the commonest is seen coming.
    fn avoids_taken_keys(&self, row: &Row<'_>) -> bool {
        self.session.product.savepoint().is_none() && !self.target.needs_key() && self.has_key(row)
    }

    fn flush(&self, mut rows: Vec<Row<'_>>, written: &mut Written, pass: &mut Pass<'_>) -> Result<()> {
        if !pass.is_spoiled && rows.first().is_some_and(|first| self.avoids_taken_keys(first)) {
            let stored = self.look_up(&rows.iter().collect::<Vec<_>>(), &[])?;
            for row in rows.extract_if(.., |row| stored.contains_key(&self.key_of(row))) {
                pass.reject(row.number, row.record.reject("the key is taken"))?;
            }
        }
        self.store(&rows, written, pass)
    }

    fn fit<'b>(
        &self,
        record: Record<'b>,
        arranged: &mut Vec<Option<Raw<'b>>>,
        written: &mut Written,
    ) -> Result<Vec<Option<Value<'b>>>, Box<Reject>> {
        self.plan.mapping.arrange(record, arranged)?;
        let mut values = Vec::with_capacity(arranged.len());
        for (at, (raw, slot)) in arranged.iter().zip(&self.plan.slots).enumerate() {
            let field = self.fields[at];
            let reject = |reason: &str| {
                let name = field.map_or(&slot.column.name, |field| &field.name);
                Box::new(record.reject(reason).field(name, raw.map(Raw::json)))
            };
            if self.target.needs_key() && self.plan.key.contains(&at) {
                let Some(raw) = raw.filter(|raw| !raw.is_null()) else {
                    return Err(reject("the key has no value"));
                };
                if field.is_some_and(|field| field.kind == Type::Json) && Raw::parse(&raw.text()).is_ok() {
                    written.key_kinds[usize::from(raw.kind() == RawKind::String)] = true;
                    if written.key_kinds == [true; 2] {
                        written.key_kinds[usize::from(raw.kind() == RawKind::String)] = false;
                        return Err(reject(keys::TAKEN_FOR_ANOTHER));
                    }
                }
            }
            // A null is what such a column would get, and keeps rows that lack different fields in one array.
            let gets_null = slot.column.nullable && !slot.has_default && !self.target.mode.updates();
            values.push(match raw {
                _ if slot.is_computed => None,
                Some(raw) => Some(
                    encode::fit(*raw, field, slot, self.session.product).map_err(|reason| reject(&reason))?,
                ),
                None => (gets_null && field.is_some()).then_some(Value::Null),
            });
        }
        if values.iter().all(Option::is_none) {
            return Err(record.reject("it has no value for any column").into());
        }
        Ok(values)
    }

    fn key_of(&self, row: &Row<'_>) -> u64 {
        combined(self.plan.key.iter().map(|&at| digest(Some(row.value(at)))))
    }

    /// Stores all but the bad ones among rows that fill the same columns.
    fn store(&self, rows: &[Row<'_>], written: &mut Written, pass: &mut Pass<'_>) -> Result<()> {
        let (Some(first), false) = (rows.first(), pass.is_spoiled) else { return Ok(()) };
        interrupt::check()?;
        if self.traces.is_over.load(Relaxed) {
            fail!("the job is over");
        }
        let session = self.session;
        let is_atomic = session.settings.wants_transaction;
        let savepoint = session.product.savepoint().filter(|_| is_atomic);
        let is_searching = rows.iter().any(|row| pass.suspects.contains(row.number));
        if rows.len() > 1 && (is_searching || !is_atomic) {
            return rows.chunks(1).try_for_each(|row| self.store(row, written, pass));
        }
        savepoint.map(|savepoint| session.execute(savepoint.set)).transpose()?;
        let refusal = match self.apply(rows) {
            Ok(skipped) => {
                savepoint
                    .and_then(|savepoint| savepoint.release)
                    .map(|sql| session.execute(sql))
                    .transpose()?;
                if let Some(row) =
                    rows.iter().find(|row| self.plan.may_hide_keys && Some(row.number) == self.added.get())
                {
                    self.check_view(row, pass)?;
                }
                return self.count(rows, skipped, written);
            }
            Err(Fault::Failed(error)) => return Err(error),
            Err(Fault::Refused(refusal)) => refusal,
        };
        if let Some(savepoint) = savepoint {
            // Some errors take the whole transaction with them.
            session.execute(savepoint.undo).map_err(|failure| match failure.is_temporary() {
                true => Error::from(failure),
                false => {
                    Error::failed(format!("the server ended the transaction at a row: {}", refusal.reason))
                        .with_content(&refusal.detail)
                }
            })?;
            savepoint.release.map(|sql| session.execute(sql)).transpose()?;
        }
        match (rows, savepoint) {
            ([_], None) if !is_atomic && refusal.reason == read_back::CHANGED => {
                fail!("{}", first.record.reject(refusal.reason).describe())
            }
            ([_], Some(_)) if refusal.lacks_parent && self.plan.has_parents && !pass.is_last_chance => {
                pass.deferred.insert(first.number);
                pass.deferred_keys.extend(self.target.needs_key().then(|| self.key_of(first)));
            }
            ([_], _) => {
                pass.is_spoiled |= savepoint.is_none() && is_atomic;
                let mut reject = first.record.reject(refusal.reason).detail(refusal.detail);
                if let Some(column) = refusal.column {
                    reject = reject.field(&column, None);
                }
                pass.reject(first.number, reject)?;
            }
            (_, Some(_)) => {
                for half in rows.chunks(rows.len().div_ceil(2)) {
                    self.store(half, written, pass)?;
                }
            }
            (_, None) => {
                rows.iter().for_each(|row| pass.suspects.insert(row.number));
                pass.is_spoiled = true;
            }
        }
        Ok(())
    }

    fn has_key(&self, row: &Row<'_>) -> bool {
        !self.plan.key.is_empty() && self.plan.key.iter().all(|&at| row.values[at].is_some())
    }

    fn count(&self, rows: &[Row<'_>], skipped: usize, written: &mut Written) -> Result<()> {
        written.counts.written += (rows.len() - skipped) as u64;
        written.counts.skipped += skipped as u64;
        if self.plan.reads_back && !self.has_key(&rows[0]) {
            let slots: Vec<&Slot> = rows[0].columns().map(|at| &self.plan.slots[at]).collect();
            let values = rows.iter().map(|row| (row.number, row.values.iter().flatten().collect()));
            written.tally.add(self.session, &slots, values)?;
        }
        Ok(())
    }

    /// Returns how many rows were skipped.
    fn apply(&self, rows: &[Row<'_>]) -> Result<usize, Fault> {
        let (all, columns): (Vec<&Row<'_>>, Vec<usize>) =
            (rows.iter().collect(), rows[0].columns().collect());
        let updates = self.target.mode.updates();
        let Mapping { rest_of_key, guards_stored_rows, .. } = &self.plan.mapping;
        let compared = if updates || *guards_stored_rows { &columns[..] } else { &[] };
        let stored = if self.target.needs_key() { self.look_up(&all, compared)? } else { HashMap::new() };
        let (old, new): (Vec<&Row<'_>>, Vec<_>) =
            all.iter().partition(|row| !stored.is_empty() && stored.contains_key(&self.key_of(row)));
        if old.len() < stored.len() {
            return Err(refused(keys::TAKEN_FOR_ANOTHER, None));
        }
        let is_another = |row: &&Row<'_>| {
            columns.iter().zip(&stored[&self.key_of(row)]).any(|(&at, &stored)| {
                let slot = &self.plan.slots[at];
                let [own, null] = [row.value(at), &Value::Null].map(|value| loose_digest(Some(value), slot));
                rest_of_key.contains(&at) && own != stored && own != null && stored != null
            })
        };
        if *guards_stored_rows && old.iter().any(is_another) {
            return Err(refused(keys::KEY_IS_WIDER, None));
        }
        let differs = |row: &&Row<'_>| {
            let mut pairs = columns
                .iter()
                .map(|&at| (row.value(at), &self.plan.slots[at]))
                .zip(&stored[&self.key_of(row)]);
            pairs.any(|((value, slot), stored)| slot.is_respelled || digest(Some(value)) != *stored)
        };
        let mut sent: Vec<&Row<'_>> =
            old.iter().copied().filter(|row| updates && (self.plan.resets_others || differs(row))).collect();
        if !sent.is_empty() {
            self.update(&sent, &columns)?;
        }
        self.added.set(new.first().map(|row| row.number));
        if !new.is_empty() {
            self.insert(&new, &columns)?;
        }
        sent.extend(new);
        if !self.session.settings.wants_transaction {
            self.traces.rows.fetch_add(sent.len() as u64, Relaxed);
        }
        if self.plan.reads_back && self.has_key(&rows[0]) {
            self.compare(&sent, &columns)?;
        }
        Ok(if self.target.mode == Mode::Skip { old.len() } else { 0 })
    }

    fn equation(&self, column: usize) -> String {
        let slot = &self.plan.slots[column];
        format!("{} = {}", self.session.quote(&slot.column.name), slot.marker)
    }

    fn has_the_key(&self) -> String {
        self.plan.key.iter().map(|&at| self.equation(at)).collect::<Vec<_>>().join(" AND ")
    }

    fn insert(&self, rows: &[&Row<'_>], columns: &[usize]) -> Result<(), Fault> {
        let (session, slots) = (self.session, columns.iter().map(|&at| &self.plan.slots[at]));
        let names: Vec<String> = slots.clone().map(|slot| session.quote(&slot.column.name)).collect();
        let markers: Vec<&str> = slots.clone().map(|slot| &*slot.marker).collect();
        let sql = format!(
            "{} VALUES ({})",
            session.product.insert(&self.table, &names.join(", ")),
            markers.join(", ")
        );
        let brings_numbers = slots.clone().any(|slot| slot.column.auto_increment);
        // Only one table of a session can have it on.
        let switch = |is_on| {
            let statement = session.product.identity_insert(&self.table, is_on).filter(|_| brings_numbers);
            statement.map_or(Ok(()), |statement| session.execute(&statement).map_err(Diagnostic::spoken))
        };
        switch(true)?;
        let outcome = self.execute(&sql, rows, columns);
        outcome.and(switch(false).map_err(Fault::Failed))
    }

    fn update(&self, rows: &[&Row<'_>], columns: &[usize]) -> Result<(), Fault> {
        let mut changed: Vec<usize> =
            columns.iter().copied().filter(|at| !self.plan.key.contains(at)).collect();
        let mut list: Vec<String> = changed.iter().map(|&at| self.equation(at)).collect();
        for (at, slot) in self.plan.slots.iter().enumerate().filter(|_| self.plan.resets_others) {
            if self.fields[at].is_none() && !columns.contains(&at) && !slot.column.auto_increment {
                let value = if slot.has_default { "DEFAULT" } else { "NULL" };
                list.push(format!("{} = {value}", self.session.quote(&slot.column.name)));
            }
        }
        if list.is_empty() {
            return Ok(());
        }
        changed.extend(&self.plan.key);
        self.execute(
            &format!("UPDATE {} SET {} WHERE {}", self.table, list.join(", "), self.has_the_key()),
            rows,
            &changed,
        )
    }

    fn parameter(&self, rows: &[&Row<'_>], column: usize) -> Parameter {
        let values = rows.iter().map(|row| row.value(column));
        encode::parameter(&self.plan.slots[column], values, self.session.connection.is_wide)
    }

    fn execute(&self, sql: &str, rows: &[&Row<'_>], columns: &[usize]) -> Result<(), Fault> {
        if rows.len() > 1 && !self.takes_arrays {
            return rows.chunks(1).try_for_each(|row| self.execute(sql, row, columns));
        }
        let parameters: Vec<Parameter> = columns.iter().map(|&at| self.parameter(rows, at)).collect();
        if rows.len() > 1 && parameters.iter().map(Parameter::array_bytes).sum::<usize>() > MOST_ARRAY_BYTES {
            return rows.chunks(rows.len().div_ceil(2)).try_for_each(|half| self.execute(sql, half, columns));
        }
        self.session
            .start(sql, &parameters)
            .and_then(|statement| self.session.finish(statement))
            .map_err(fault)
    }

    /// The stored rows that the database finds by the keys of `rows`: for each key, the digests of `columns`.
    fn look_up(&self, rows: &[&Row<'_>], columns: &[usize]) -> Result<HashMap<u64, Vec<u64>>> {
        let (session, key) = (self.session, &self.plan.key);
        let slots: Vec<Slot> = key.iter().chain(columns).map(|&at| self.plan.slots[at].clone()).collect();
        let list = slots.iter().map(|slot| slot.selected(session)).collect::<Vec<_>>().join(", ");
        let mut found = HashMap::<u64, Vec<u64>>::new();
        for rows in rows.chunks((MOST_MARKERS / key.len()).max(1)) {
            let condition = match &slots[..key.len()] {
                [only] => format!(
                    "{} IN ({})",
                    session.quote(&only.column.name),
                    vec![&*only.marker; rows.len()].join(", ")
                ),
                _ => vec![format!("({})", self.has_the_key()); rows.len()].join(" OR "),
            };
            let parameters: Vec<Parameter> =
                rows.chunks(1).flat_map(|row| key.iter().map(move |&at| self.parameter(row, at))).collect();
            let select = format!("SELECT {list} FROM {} WHERE {condition}", self.table);
            let mut stored = Rows::start(session, &select, &parameters, &slots)?;
            while stored.advance()? {
                let parts = (0..key.len()).map(|at| digest(stored.value(at).ok().as_ref()));
                let values = (key.len()..slots.len())
                    .map(|at| loose_digest(stored.value(at).ok().as_ref(), &slots[at]));
                let values: Vec<u64> = values.collect();
                // Without a unique index a key may have several rows, and a column in which they differ matches no value.
                let known = found.entry(combined(parts)).or_insert_with(|| values.clone());
                known
                    .iter_mut()
                    .zip(values)
                    .filter(|(known, value)| **known != *value)
                    .for_each(|(known, _)| *known = u64::MAX);
            }
        }
        Ok(found)
    }

    fn compare(&self, rows: &[&Row<'_>], columns: &[usize]) -> Result<(), Fault> {
        let stored = self.look_up(rows, columns)?;
        for row in rows {
            let Some(digests) = stored.get(&self.key_of(row)) else {
                return Err(refused(read_back::CHANGED, None));
            };
            for (&at, stored) in columns.iter().zip(digests) {
                if loose_digest(Some(row.value(at)), &self.plan.slots[at]) != *stored {
                    return Err(refused(read_back::CHANGED, Some(&self.plan.slots[at])));
                }
            }
        }
        Ok(())
    }
}
