//! Moves the rows of a staging table into their table, with the outcome of taking them one by one in order.
//!
//! An upsert is an UPDATE and then an INSERT of what is left. The servers' own upserts would not do:
//! they check a partial row's NOT NULL columns before they find it, and MySQL's matches on any index.

mod compare;
mod screen;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use cdm_base::{Error, Mode, Result};
use cdm_rows::Rejects;
use cdm_rows::keys::VALUE_HAS_MOVED;

use super::isolate::{Attempts, Search, Undo};
use super::load::Load;
use super::pool::Via;
use super::staging::{LINE, PRESENT, RECORD, ROW, Staging};
use crate::{Codec, Fault, Refusal, Writer, ahead};

/// Bounds the work that one refused row undoes.
const MOST_ROWS_AT_ONCE: u64 = 250_000;
/// How many refused rows have their records fetched together.
const MOST_REJECTS_AT_ONCE: usize = 256;
/// With no more shapes than this, each range gets the statements of all, and need not be asked which it has.
const FEW_SHAPES: usize = 4;

/// The columns that some rows fill, and the condition that selects those rows.
type Shape = (Vec<String>, String);

#[derive(Debug, Default)]
pub struct Merged {
    pub skipped: u64,
    pub rejected: u64,
    /// The rows added and changed, unless the table was merged in one statement with others.
    pub stored: Option<[u64; 2]>,
}

pub struct Merge<'a, W: Writer> {
    connection: &'a mut W,
    load: &'a Load<W>,
    staging: &'a Staging,
    table: String,
    staged: String,
    key: Vec<String>,
    /// The slots that some row has a field for, and their quoted names.
    filled: Vec<(usize, String)>,
    undo_by: Undo,
    /// Some rows of one key have different fields.
    is_mixed: bool,
    few_shapes: Option<Vec<Shape>>,
    /// The rows that are yet to be reported.
    refused: Vec<(u64, Refusal)>,
    counts: &'a mut Merged,
    /// Takes the place of rejecting a row that has no parent, where the parent may be yet to come.
    pub fails_on_orphan: Option<Error>,
}

impl<'a, W: Writer> Merge<'a, W> {
    pub fn new(connection: &'a mut W, load: &'a Load<W>, counts: &'a mut Merged) -> Self {
        let staging = load.staging.as_ref().expect("only a load with a staging table is merged");
        let quoted = |&slot: &usize| connection.quote(&load.slots[slot].column.name);
        let filled = (0..staging.present.len()).filter(|&slot| staging.present[slot] > 0);
        Self {
            table: connection.table(&load.table),
            staged: connection.table(&staging.name),
            key: load.merge_key.iter().map(quoted).collect(),
            filled: filled.map(|slot| (slot, quoted(&slot))).collect(),
            undo_by: if load.via == Via::Main { Undo::Savepoint } else { Undo::Transaction },
            fails_on_orphan: None,
            is_mixed: false,
            few_shapes: None,
            refused: Vec::new(),
            counts,
            connection,
            load,
            staging,
        }
    }

    /// Comes once, before `run`.
    pub fn prepare(&mut self, rejects: &mut Rejects<'_>) -> Result<()> {
        self.connection.index_staging(&self.staged, ROW, !self.key.is_empty())?;
        self.reject_mistaken_keys(rejects)
    }

    /// A query of the staging table, fit to stand beside that table itself after FROM. It will be searched
    /// by `columns`, and holds until the next with this `name`.
    fn beside(&mut self, name: &str, columns: &str, select: &str) -> Result<String> {
        match self.connection.copy_temporary(name, columns, select).filter(|_| self.staging.via == Via::Main)
        {
            Some(copy) => self.connection.execute(&copy).map(|()| name.into()),
            None => Ok(format!("({select})")),
        }
    }

    fn needs_copies(&self) -> bool {
        self.staging.via == Via::Main && self.connection.copy_temporary("", "", "").is_some()
    }

    pub fn run(&mut self, rejects: &mut Rejects<'_>) -> Result<()> {
        self.study()?;
        let accounted =
            |counts: &Merged| counts.rejected + counts.stored.unwrap_or_default().iter().sum::<u64>();
        let (before, is_tree) = (accounted(self.counts), self.load.refers_to_itself());
        let mut search =
            Search::new(0..self.staging.rows, if is_tree { u64::MAX } else { MOST_ROWS_AT_ONCE });
        let mut orphans = Vec::new();
        while let Some((row, refusal)) = search.next_refused(self)? {
            if is_tree && refusal.lacks_parent {
                orphans.push((row, refusal));
            } else {
                self.reject(row, refusal, rejects)?;
            }
        }
        self.retry_orphans(orphans, rejects)?;
        self.report(rejects)?;
        if self.load.mode == Mode::Skip {
            let staged = self.count(&format!("FROM {}", self.staged))?;
            self.counts.skipped += staged.saturating_sub(accounted(self.counts) - before);
        }
        self.undo_by.close(self.connection)
    }

    /// Asks once what would otherwise be asked of each range.
    fn study(&mut self) -> Result<()> {
        let all = format!("FROM {}", self.staged);
        self.is_mixed = self.has_mixed_rows(&all)?;
        self.few_shapes = Some(self.shapes(&all)?).filter(|shapes| shapes.len() <= FEW_SHAPES);
        Ok(())
    }

    fn has_mixed_rows(&mut self, chosen: &str) -> Result<bool> {
        let is_upsert = !self.key.is_empty() && self.load.mode.updates();
        if !is_upsert || !self.filled.iter().any(|(slot, _)| self.is_sparse(*slot)) {
            return Ok(false);
        }
        let key = self.key.join(", ");
        let mixed = format!("SELECT 1 {chosen} GROUP BY {key} HAVING MIN({PRESENT}) <> MAX({PRESENT})");
        Ok(self.connection.value(&self.connection.one_row(&mixed, 0))?.is_some())
    }

    /// In a table that refers to itself, a row may come before the one that it refers to.
    fn retry_orphans(&mut self, mut orphans: Vec<(u64, Refusal)>, rejects: &mut Rejects<'_>) -> Result<()> {
        let outdated = if orphans.is_empty() { HashSet::new() } else { self.outdated_rows()? };
        loop {
            let mut left = Vec::new();
            let before = orphans.len();
            // Each pass runs the other way, so that a chain in either order takes at most two.
            for (row, refusal) in orphans.into_iter().rev() {
                if outdated.contains(&row) {
                    left.push((row, refusal));
                    continue;
                }
                match self.alone(row..row + 1) {
                    Ok(()) => {}
                    Err(Fault::Refused(refusal)) => left.push((row, *refusal)),
                    Err(Fault::Failed(error)) => return Err(error),
                }
            }
            if left.len() == before {
                left.sort_by_key(|(row, _)| *row);
                return left.into_iter().try_for_each(|(row, refusal)| self.reject(row, refusal, rejects));
            }
            orphans = left;
        }
    }

    /// The rows that a later one with the same key follows, and that must not be applied after it.
    fn outdated_rows(&mut self) -> Result<HashSet<u64>> {
        if !self.load.mode.updates() {
            return Ok(HashSet::new());
        }
        let (staged, key, same) = (self.staged.clone(), self.key.join(", "), self.same_key());
        let lasts =
            format!("SELECT {key}, MAX({ROW}) AS {ROW} FROM {staged} GROUP BY {key} HAVING COUNT(*) > 1");
        let lasts = self.beside("_cdm_keys", &key, &lasts)?;
        let rows = self.connection.query(&format!(
            "SELECT s.{ROW} FROM {staged} s JOIN {lasts} t ON {same} AND s.{ROW} < t.{ROW}"
        ))?;
        rows.iter().map(|row| Ok(row[0].parse()?)).collect()
    }

    fn reject(&mut self, row: u64, mut refusal: Refusal, rejects: &mut Rejects<'_>) -> Result<()> {
        if let Some(error) = self.fails_on_orphan.take_if(|_| refusal.lacks_parent) {
            return Err(error);
        }
        if refusal.is_duplicate && self.load.syncs() {
            refusal.reason += VALUE_HAS_MOVED;
        }
        self.counts.rejected += 1;
        self.refused.push((row, refusal));
        // The first few go out at once, since one of them may end the job.
        if self.refused.len() >= MOST_REJECTS_AT_ONCE.min(self.counts.rejected as usize * 3 / 4) {
            self.report(rejects)?;
        }
        Ok(())
    }

    fn report(&mut self, rejects: &mut Rejects<'_>) -> Result<()> {
        if self.refused.is_empty() {
            return Ok(());
        }
        let rows: Vec<String> = self.refused.iter().map(|(row, _)| row.to_string()).collect();
        let select = format!(
            "SELECT {ROW}, {LINE}, {RECORD} FROM {} WHERE {ROW} IN ({})",
            self.staged,
            rows.join(", ")
        );
        let found = self.connection.query_each(&[select])?.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let found: HashMap<&String, &Vec<String>> = found.iter().map(|kept| (&kept[0], kept)).collect();
        for ((row, refusal), number) in std::mem::take(&mut self.refused).into_iter().zip(&rows) {
            if let Some(kept) = found.get(number) {
                rejects(self.staging.reject(row, kept[1].parse()?, &kept[2], refusal))?;
            }
        }
        Ok(())
    }

    fn note_stored(&mut self, statements: &[String], each: &[u64]) {
        let totals = self.counts.stored.get_or_insert_default();
        for (sql, rows) in statements.iter().zip(each) {
            totals[usize::from(sql.starts_with("UPDATE"))] += rows;
        }
    }

    /// No two of them change one row, so they may also run at once.
    pub fn all_statements(&mut self) -> Result<Vec<String>, Fault> {
        self.study()?;
        if self.is_mixed {
            return Err(Refusal::default().into());
        }
        Ok(self.statements(&(0..self.staging.rows))?)
    }

    fn statements_of(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Vec<String>>> {
        ahead::for_each_in(self, |merge| &mut *merge.connection, ranges, Self::statements)
    }

    fn statements(&mut self, rows: &Range<u64>) -> Result<Vec<String>> {
        let (staged, key) = (self.staged.clone(), self.key.join(", "));
        let chosen = format!("FROM {staged} WHERE {}", within("", rows));
        let (mut from, mut condition) = (format!("{staged} s"), within("s.", rows));
        // Where rows of one key have different fields, the first is applied, and then the sum of the others.
        let folds = self.is_mixed && !self.needs_copies();
        let mut statements = Vec::new();
        if !key.is_empty() {
            let is_upsert = self.load.mode.updates();
            let winner = if is_upsert && !folds { "MAX" } else { "MIN" };
            let mut winners = format!("SELECT {winner}({ROW}) AS {ROW} {chosen} GROUP BY {key}");
            if self.load.replaces_null_keys() {
                winners += &format!(", CASE WHEN {} THEN {ROW} END", self.has_null_key(""));
            }
            from += &format!(" JOIN {} w ON w.{ROW} = s.{ROW}", self.beside("_cdm_winners", ROW, &winners)?);
            let given = |slot: usize, new: String| format!("{} = 1 THEN {new}", flag::<W>(slot));
            statements.extend(self.update(&from, &condition, given).filter(|_| is_upsert));
            from += &format!(" LEFT JOIN {} t ON {}", self.table, self.same_key());
            condition += &format!(" AND t.{} IS NULL", self.key[0]);
        }
        let shapes = self.few_shapes.clone().map_or_else(|| self.shapes(&chosen), Ok)?;
        // All are asked before any answer is needed, so that they share a round trip.
        let inserts: Vec<Result<Vec<String>>> = shapes
            .iter()
            .map(|(columns, has_them)| {
                self.inserts(columns, &format!("FROM {from} WHERE {condition}{has_them}"))
            })
            .collect();
        for insert in inserts {
            statements.extend(insert?);
        }
        if folds {
            statements.extend(self.update_by_later_rows(&chosen, &within("s.", rows)));
        }
        Ok(statements)
    }

    fn inserts(&mut self, columns: &[String], rows: &str) -> Result<Vec<String>> {
        if columns.is_empty() {
            let count = self.count(rows)? as usize;
            return Ok(vec![self.connection.insert_defaults(&self.table); count]);
        }
        // MySQL complains of a column that is left out even when there is no row to insert.
        let is_missed = |slot: &crate::Slot<W::Codec>| {
            (slot.is_required || self.load.needs_insert)
                && !columns.contains(&self.connection.quote(&slot.column.name))
        };
        if columns.len() < self.load.slots.len()
            && self.load.slots.iter().any(is_missed)
            && self.count(rows)? == 0
        {
            return Ok(Vec::new());
        }
        let insert = self.connection.insert(&self.table, &columns.join(", "));
        Ok(vec![format!("{insert} SELECT s.{} {rows} ORDER BY s.{ROW}", columns.join(", s."))])
    }

    /// Gives each column the value of the last row that has it, among those that follow the first of their key.
    fn update_by_later_rows(&self, chosen: &str, condition: &str) -> Option<String> {
        let (staged, key) = (&self.staged, self.key.join(", "));
        let sparse = self.filled.iter().filter(|(slot, _)| self.is_sparse(*slot));
        let lasts: Vec<String> = sparse
            .map(|(slot, _)| format!("MAX(CASE WHEN {} = 1 THEN {ROW} END) AS _cdm_{slot}", flag::<W>(*slot)))
            .collect();
        let from = format!(
            "{staged} s JOIN (SELECT MAX({ROW}) AS {ROW}, MIN({ROW}) AS _cdm_first, {} {chosen} \
             GROUP BY {key} HAVING COUNT(*) > 1) w ON w.{ROW} = s.{ROW}",
            lasts.join(", ")
        );
        self.update(&from, condition, |slot, new| {
            format!("w._cdm_{slot} > w._cdm_first THEN (SELECT {new} FROM {staged} s WHERE s.{ROW} = w._cdm_{slot})")
        })
    }

    fn count(&mut self, rows: &str) -> Result<u64> {
        Ok(self.connection.value(&format!("SELECT COUNT(*) {rows}"))?.unwrap_or_default().parse()?)
    }

    fn is_sparse(&self, slot: usize) -> bool {
        self.staging.present[slot] < self.staging.rows
    }

    fn same_key(&self) -> String {
        let mut tests = Vec::new();
        for (&slot, part) in self.load.merge_key.iter().zip(&self.key) {
            let (target, staged, codec) =
                (format!("t.{part}"), format!("s.{part}"), &self.load.slots[slot].codec);
            tests.push(format!("{target} = {staged}"));
            tests.extend(
                codec.exactly(&target).zip(codec.exactly(&staged)).map(|(t, s)| format!("{t} = {s}")),
            );
        }
        tests.join(" AND ")
    }

    /// For a slot that some rows lack, `given` makes `WHEN`'s condition and result of its value in `s`.
    fn update(&self, from: &str, condition: &str, given: impl Fn(usize, String) -> String) -> Option<String> {
        // Where the source ignores case too, a key may have changed its case there.
        let is_text = |slot: usize| matches!(self.load.slots[slot].column.kind, cdm_stream::Type::String(_));
        let changing =
            self.filled.iter().filter(|(slot, _)| !self.load.merge_key.contains(slot) || is_text(*slot));
        let (mut set, mut changes) = (Vec::new(), Vec::new());
        for (at, name) in changing.filter(|(slot, _)| !self.load.slots[*slot].is_fixed) {
            let slot = &self.load.slots[*at];
            let [mut new, old] = [format!("s.{name}"), format!("t.{name}")]
                .map(|column| slot.codec.exactly(&column).unwrap_or(column));
            if self.is_sparse(*at) {
                new = format!("CASE WHEN {} ELSE {old} END", given(*at, new));
            }
            changes.push(self.connection.is_changed(&old, &new, &slot.column.kind));
            set.push((name.clone(), new));
        }
        for (at, slot) in self.load.slots.iter().enumerate().filter(|_| self.load.resets_others) {
            // A row keeps its number, which other tables may refer to.
            if !slot.is_fixed && !slot.column.auto_increment && self.filled.iter().all(|(own, _)| *own != at)
            {
                set.push((self.connection.quote(&slot.column.name), "DEFAULT".into()));
            }
        }
        let mut on = format!("{} AND {condition}", self.same_key());
        // Whether a column has its default cannot be asked.
        if changes.len() == set.len() {
            on += &format!(" AND ({})", changes.join(" OR "));
        }
        (!set.is_empty()).then(|| self.connection.update(&self.table, from, &on, &set))
    }

    /// Those of the `chosen` rows. A column that an INSERT does not name gets its default.
    fn shapes(&mut self, chosen: &str) -> Result<Vec<Shape>> {
        let slots = self.filled.iter().map(|(slot, _)| *slot);
        let optional: Vec<usize> =
            slots.filter(|&slot| self.is_sparse(slot) && self.load.slots[slot].has_default).collect();
        let shapes = if optional.is_empty() {
            vec![Vec::new()]
        } else {
            let flags: Vec<String> = optional.iter().map(|&slot| flag::<W>(slot)).collect();
            self.connection.query(&format!("SELECT DISTINCT {} {chosen}", flags.join(", ")))?
        };
        let mut shapes: Vec<Vec<bool>> =
            shapes.iter().map(|row| row.iter().map(|flag| flag == "1").collect()).collect();
        // Rows that bring their own keys go first, so that generated ones do not take them.
        shapes.sort_by(|first, second| second.cmp(first));
        let describe = |shape: &Vec<bool>| {
            let flags = || optional.iter().zip(shape);
            let columns = self.filled.iter().filter(|(slot, _)| !flags().any(|pair| pair == (slot, &false)));
            let tests = flags()
                .map(|(&slot, &has)| format!(" AND {} {} 1", flag::<W>(slot), if has { "=" } else { "<>" }));
            (columns.map(|(_, name)| name.clone()).collect(), tests.collect())
        };
        Ok(shapes.iter().map(describe).collect())
    }
}

impl<W: Writer> Attempts for Merge<'_, W> {
    fn alone(&mut self, rows: Range<u64>) -> Result<(), Fault> {
        let chosen = format!("FROM {} WHERE {}", self.staged, within("", &rows));
        if self.is_mixed && self.needs_copies() && self.has_mixed_rows(&chosen)? {
            // No statement can sum such rows up, so the search divides them.
            return Err(Refusal::default().into());
        }
        let statements = self.statements_of(&[rows])?.concat();
        let each = self.undo_by.run(self.connection, |connection| connection.store_each(&statements))?;
        self.note_stored(&statements, &each);
        Ok(())
    }

    /// None where the statements of one range depend on what the range before it has done.
    fn most_together(&mut self) -> Result<u64> {
        let mut slots = self.load.slots.iter().enumerate();
        let counts_rows =
            self.load.needs_insert || slots.any(|(at, slot)| slot.is_required && self.is_sparse(at));
        let has_one_shape = self.few_shapes.as_ref().is_some_and(|shapes| shapes.len() == 1);
        let is_dependent = !self.key.is_empty() && (self.needs_copies() || counts_rows && !has_one_shape);
        Ok(if !is_dependent && self.connection.takes_attempts(&[])? { MOST_ROWS_AT_ONCE } else { 0 })
    }

    fn together(&mut self, ranges: &[Range<u64>]) -> Result<(usize, Option<Refusal>)> {
        let attempts = self.statements_of(ranges)?;
        self.undo_by.enclose(self.connection)?;
        let attempted = self.connection.attempt_each(&attempts)?;
        for (statements, each) in attempts.iter().zip(&attempted.stored) {
            self.note_stored(statements, each);
        }
        Ok((attempted.stored.len(), attempted.refusal))
    }
}

fn within(prefix: &str, rows: &Range<u64>) -> String {
    format!("{prefix}{ROW} >= {} AND {prefix}{ROW} < {}", rows.start, rows.end)
}

/// 1 where a row has the slot's field, and otherwise 0, also for a slot that was added after the row.
fn flag<W: Writer>(slot: usize) -> String {
    format!("CASE WHEN {} = '1' THEN 1 ELSE 0 END", W::character_at(PRESENT, slot + 1))
}
