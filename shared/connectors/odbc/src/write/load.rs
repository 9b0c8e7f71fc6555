//! Loads the spool, on the connection's thread.

use std::collections::{HashMap, HashSet};
use std::io::Seek;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cdm_base::{Context, Kind, Mode, Result, fail, interrupt};
use cdm_rows::{Counts, Mapping, TableName, Target, WriteOptions};
use cdm_spill::File;
use cdm_stage::messages;
use cdm_stream::{AlwaysReady, Item, Reader, Reject};

use super::bounds::{self, Bounds};
use super::insert::{Inserter, Plan, Written};
use super::pass::{Pass, RowSet};
use super::{definition, read_back, statements, transaction};
use crate::api::{Diagnostic, Lookup};
use crate::product::{LateCounter, Turns};
use crate::session::Session;
use crate::worker::Report;

const MOST_CONFLICTS: u32 = 8;

/// What a failure would leave behind. The sink can read it when the connection no longer answers.
#[derive(Default)]
pub struct Traces {
    /// Written outside a transaction.
    pub rows: AtomicU64,
    /// The job has failed, and the load need not go on.
    pub is_over: AtomicBool,
    leftovers: Mutex<Vec<Leftover>>,
}

/// A table or a column, on a database where making one commits.
#[derive(Clone)]
pub struct Leftover {
    pub what: String,
    table: TableName,
    /// After FROM: the rows that show another run to be using it. `None` if no other knows of it.
    in_use: Option<String>,
    removal: String,
}

impl Traces {
    pub fn leftovers(&self) -> MutexGuard<'_, Vec<Leftover>> {
        self.leftovers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// By the name that the stream gives a table, the one that its rows go to.
type Places = HashMap<TableName, TableName>;

pub struct Load {
    pub session: Session,
    pub options: WriteOptions,
    traces: Arc<Traces>,
    /// Each table that the commit replaces, and the one that takes its place.
    swaps: Vec<(TableName, TableName)>,
    late_counters: Vec<LateCounter>,
}

/// The first target of each table.
fn firsts(targets: &[Target]) -> Vec<&Target> {
    let mut seen = HashSet::new();
    targets.iter().filter(|target| seen.insert(&target.name)).collect()
}

impl Load {
    pub fn new(session: Session, options: WriteOptions, traces: Arc<Traces>) -> Self {
        Self { session, options, traces, swaps: Vec::new(), late_counters: Vec::new() }
    }

    /// Does all but the commit. Also returns the tables in which it found rows to delete.
    pub fn run(
        &mut self,
        spool: &File,
        targets: &[Target],
        report: &Report<'_, Reject>,
    ) -> Result<(Counts, Vec<TableName>)> {
        let mut names = Vec::new();
        for Target { name, .. } in firsts(targets) {
            names.push(self.session.find(name)?.unwrap_or_else(|| self.session.in_full(name)));
        }
        transaction::take_named_locks(&self.session, &names, self.options.wait)?;
        let is_within =
            self.session.product.has_transactional_ddl() && self.session.settings.wants_transaction;
        let early = if is_within { None } else { Some(self.define(targets, false)?) };
        let locked: Vec<TableName> = early.iter().flat_map(Places::values).cloned().collect();
        let only_adds = targets.iter().all(|target| target.mode == Mode::Append);
        let is_stable = self.steady_counts(targets, &names)?;
        let mut pass = Pass::new(report);
        // Without a transaction there is no second pass.
        pass.counts_spellings = !self.session.settings.wants_transaction;
        let (started, mut conflicts) = (Instant::now(), 0);
        loop {
            transaction::begin(&self.session, &locked, only_adds, self.options.wait)?;
            match self.attempt(spool, targets, early.as_ref(), &mut pass) {
                Ok(Some(loaded)) => return Ok(loaded),
                Ok(None) => transaction::roll_back(&self.session)?,
                Err(error) => {
                    // Where runs take turns by losing a conflict, the loser goes again.
                    let may_be_conflict = error.is_temporary()
                        && (is_stable || self.session.product.turns() == Turns::Serializable)
                        && self.session.settings.wants_transaction;
                    let is_patient = conflicts < MOST_CONFLICTS && started.elapsed() < self.options.wait;
                    if !may_be_conflict || !is_patient || transaction::roll_back(&self.session).is_err() {
                        return Err(error);
                    }
                    conflicts += 1;
                    interrupt::sleep(Duration::from_millis(fastrand::u64(..100 << conflicts)))?;
                }
            }
            pass.restart();
        }
    }

    /// Where a replace is checked by counting rows, keeps those that others commit meanwhile out of the counts.
    fn steady_counts(&self, targets: &[Target], names: &[TableName]) -> Result<bool> {
        let Some(statement) = self.session.product.stable_reads() else { return Ok(false) };
        for (target, name) in firsts(targets).into_iter().zip(names) {
            if target.mode == Mode::Replace
                && (self.options.replace_where.is_some() || self.session.is_view(name)?)
            {
                self.session.execute(statement)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// One transaction. `early` are the tables, if they were made before it.
    fn attempt(
        &mut self,
        spool: &File,
        targets: &[Target],
        early: Option<&Places>,
        pass: &mut Pass<'_>,
    ) -> Result<Option<(Counts, Vec<TableName>)>> {
        self.execute(&self.options.pre_sql).context("--pre-sql")?;
        let found_rows = self.find_rows(targets)?;
        let places = early.cloned().map_or_else(|| self.define(targets, true), Ok)?;
        let Some(counts) = self.fill(spool, targets, &places, pass)? else { return Ok(None) };
        for target in firsts(targets) {
            let Some(name) = places.get(&target.name) else { continue };
            let is_filled =
                |column: &str| self.options.by_position || target.table.position(column).is_some();
            let counters = self.session.product.late_counters(&self.session, name, &is_filled);
            self.late_counters.extend(counters.with_context(|| format!("the counter of {name}"))?);
        }
        Ok(Some((counts, found_rows)))
    }

    fn execute(&self, statements: &[String]) -> Result<()> {
        statements.iter().try_for_each(|sql| Ok(self.session.execute(sql)?))
    }

    /// The caller's check was made before this run had its turn.
    fn find_rows(&self, targets: &[Target]) -> Result<Vec<TableName>> {
        let mut found = Vec::new();
        for target in firsts(targets) {
            if (self.options.recreate || matches!(target.mode, Mode::Replace | Mode::Fail))
                && let Some(name) = self.session.find(&target.name)?
                && self.session.has_row(&bounds::replaced(&self.session, &name, &self.options))?
            {
                if target.mode == Mode::Fail {
                    fail!("table {} has rows, and the mode is fail", target.name);
                }
                found.push(target.name.clone());
            }
        }
        Ok(found)
    }

    /// Creates the tables and columns that are missing. `is_within` says that a rollback undoes that.
    fn define(&mut self, targets: &[Target], is_within: bool) -> Result<Places> {
        let (mut places, mut old) = (Places::new(), Vec::new());
        for target in firsts(targets) {
            let found = self.session.find(&target.name)?;
            definition::check(&self.session, target, &self.options, found.as_ref())?;
            old.extend(found.clone());
            places.extend(found.map(|name| (target.name.clone(), name)));
        }
        let mut replaced = if self.options.recreate { std::mem::take(&mut places) } else { Places::new() };
        for name in old.iter().rev().filter(|_| self.options.recreate) {
            bounds::check_drop(&self.session, name, &old)?;
            if is_within {
                self.session
                    .execute(&format!("DROP TABLE {}", self.session.table(name)))
                    .map_err(Diagnostic::spoken)?;
            }
        }
        let mut seen = HashSet::new();
        for target in targets.iter().filter(|target| !target.table.columns.is_empty()) {
            if let Some(name) = places.get(&target.name) {
                if self.options.add_columns
                    && seen.insert((&target.name, target.table.names().collect::<Vec<_>>()))
                {
                    self.add_columns(target, name, is_within)?;
                }
                continue;
            }
            let name = self.create(target, replaced.remove(&target.name), is_within);
            places.insert(
                target.name.clone(),
                name.with_context(|| format!("creating table {}", target.name))?,
            );
        }
        if let Some(name) = replaced.keys().next() {
            fail!("the stream has no fields to create table {name} from");
        }
        Ok(places)
    }

    /// `old` is the table that it replaces.
    fn create(&mut self, target: &Target, old: Option<TableName>, is_within: bool) -> Result<TableName> {
        let session = &self.session;
        let stands_in_for = old.clone().filter(|_| !is_within);
        let name = match &stands_in_for {
            Some(old) => self.clear_scratch(old).map(|()| definition::scratch_name(old))?,
            None => old.unwrap_or_else(|| session.in_full(&target.name)),
        };
        if let Err(failure) = session.execute(&definition::create(session, target, &name)?) {
            // Where there are no named locks, another run may have been quicker.
            let is_open = session.product.turns() != Turns::NamedLock && !is_within && !self.options.recreate;
            let found = if is_open { session.find(&target.name)? } else { None };
            return found.ok_or_else(|| failure.spoken());
        }
        let quoted = session.table(&name);
        if !is_within {
            self.traces.leftovers().push(Leftover {
                what: format!("the new table {name}"),
                table: name.clone(),
                in_use: stands_in_for.is_none().then(|| quoted.clone()),
                removal: format!("DROP TABLE {quoted}"),
            });
        }
        if let Some(old) = stands_in_for {
            self.swaps.push((old, name.clone()));
            return Ok(name);
        }
        match session.find(&target.name)? {
            Some(name) => Ok(name),
            None => fail!(
                "the database has given it another name, as by cutting it short; choose one with --table"
            ),
        }
    }

    /// Drops what a killed run left, if this one's lock shows that it is dead.
    fn clear_scratch(&self, name: &TableName) -> Result<()> {
        let (session, prefix) = (&self.session, definition::scratch_prefix(name));
        if session.product.turns() == Turns::NamedLock {
            for entry in session.entries(name.schema.as_deref(), Some(&format!("{prefix}%")))? {
                if entry.name.name.starts_with(&prefix) && definition::is_scratch(&entry.name.name) {
                    session.execute(&format!("DROP TABLE {}", session.table(&entry.name)))?;
                }
            }
        }
        Ok(())
    }

    fn add_columns(&self, target: &Target, name: &TableName, is_within: bool) -> Result<()> {
        let session = &self.session;
        let existing = definition::writable(session, name, target, &self.options)?.table(&name.name);
        let mapping = Mapping::new(target, &existing, &self.options)?;
        for (column, statement) in definition::additions(session, target, name, &mapping)? {
            session
                .execute(&statement)
                .map_err(Diagnostic::spoken)
                .with_context(|| format!("adding column {column:?}"))?;
            let (table, quoted) = (session.table(name), session.quote(&column));
            self.traces.leftovers().extend((!is_within).then(|| Leftover {
                what: format!("the new column {column:?} of {name}"),
                table: name.clone(),
                in_use: Some(format!("{table} WHERE {quoted} IS NOT NULL")),
                removal: format!("ALTER TABLE {table} DROP COLUMN {quoted}"),
            }));
        }
        Ok(())
    }

    pub fn plan(&self, target: &Target, name: &TableName, places: &Places) -> Result<Plan> {
        let session = &self.session;
        let relation = definition::writable(session, name, target, &self.options)?;
        let existing = relation.table(&name.name);
        let mapping =
            Mapping::new(target, &existing, &WriteOptions { add_columns: false, ..self.options.clone() })?;
        let key = match target.needs_key() {
            true => mapping.key.clone(),
            // A key that the database respells could not be recognised.
            false => relation
                .key
                .iter()
                .map(|part| existing.position(part).filter(|&at| !relation.slots[at].is_respelled))
                .collect::<Option<_>>()
                .unwrap_or_default(),
        };
        for slot in relation.slots.iter().filter(|slot| slot.is_computed) {
            messages::note(format_args!(
                "{name}: the database computes column {:?}, so its field is not written",
                slot.column.name
            ));
        }
        let may_differ = session.product.is_strict() && !session.triggers(name, target.events())?.is_empty();
        let parents = session.foreign_keys(Lookup::Parents, name)?;
        Ok(Plan {
            name: name.clone(),
            slots: relation.slots,
            mapping,
            key,
            resets_others: self.options.reset_others,
            reads_back: session.settings.reads_back && !may_differ,
            may_hide_keys: target.needs_key()
                && !self.options.visible_only
                && session.settings.wants_transaction
                && session.is_view(name)?,
            has_parents: parents.iter().any(|key| places.values().any(|place| *place == key.parent)),
        })
    }

    /// Deletes and writes. `None` if the transaction must be made again.
    fn fill(
        &self,
        spool: &File,
        targets: &[Target],
        places: &Places,
        pass: &mut Pass<'_>,
    ) -> Result<Option<Counts>> {
        let (session, options) = (&self.session, &self.options);
        let mut known: HashMap<&TableName, Vec<(&Target, Arc<Plan>)>> = HashMap::new();
        let mut plans = Vec::new();
        for target in targets {
            let Some(name) = places.get(&target.name) else {
                plans.push(None);
                continue;
            };
            let earlier = known.entry(name).or_default();
            let plan = match earlier.iter().find(|(other, _)| other.table == target.table) {
                Some((_, plan)) => plan.clone(),
                None => {
                    let plan = Arc::new(self.plan(target, name, places)?);
                    earlier.push((target, plan.clone()));
                    plan
                }
            };
            plans.push(Some(plan));
        }
        let replaced = firsts(targets).into_iter().filter(|target| target.mode == Mode::Replace);
        let replaced: Vec<TableName> =
            replaced.filter_map(|target| places.get(&target.name).cloned()).collect();
        let mut all_bounds = Vec::new();
        for name in &replaced {
            let plans = || known[name].iter().map(|(_, plan)| plan);
            let filled: HashSet<&str> = plans()
                .flat_map(|plan| plan.mapping.columns.iter().map(|&at| &*plan.slots[at].column.name))
                .collect();
            let unfilled = known[name][0].1.slots.iter().filter(|slot| !filled.contains(&*slot.column.name));
            all_bounds.push((name, Bounds::before_delete(session, name, unfilled, options)?));
        }
        bounds::delete(session, &replaced, options)?;
        let mut doubled = Vec::new();
        for (target, plan) in known.values().filter_map(|plans| plans.first()) {
            if target.needs_key() {
                doubled.push((plan, pass.counts_spellings.then(|| self.doubled_keys(plan)).transpose()?));
            }
        }

        let mut written = HashMap::new();
        self.replay(spool, targets, &plans, None, &mut written, pass)?;
        while !pass.deferred.is_empty() && !pass.is_spoiled {
            let waiting = pass.take_deferred();
            self.replay(spool, targets, &plans, Some(&waiting), &mut written, pass)?;
            pass.is_last_chance = pass.deferred == waiting;
        }
        if !pass.is_spoiled {
            self.read_back(&mut written, pass)?;
        }
        if pass.is_spoiled {
            return Ok(None);
        }
        for (plan, before) in doubled {
            if self.doubled_keys(plan)? <= before.unwrap_or(0) {
                continue;
            }
            if before.is_none() {
                pass.counts_spellings = true;
                return Ok(None);
            }
            fail!(
                "table {} would have one key in two spellings or forms; name the database as sqlite:PATH, which matches them",
                plan.name
            );
        }

        for (name, plans) in &known {
            let numbered = plans
                .iter()
                .flat_map(|(_, plan)| plan.mapping.columns.iter().map(|&at| &plan.slots[at].column));
            for column in numbered
                .filter(|column| column.auto_increment)
                .map(|column| &column.name)
                .collect::<HashSet<_>>()
            {
                session
                    .product
                    .advance_counter(session, name, column)
                    .with_context(|| format!("the counter of {name}"))?;
            }
        }
        let added = |name| written.get(name).map_or(0, |written: &Written| written.counts.written);
        // What does not hold yet, --post-sql may mend.
        let mut unmet = Vec::new();
        for (name, bounds) in all_bounds {
            if bounds.check(session, added(name), options)?.is_err() {
                unmet.push((name, bounds));
            }
        }
        self.execute(statements::divide(session, options).0).context("--post-sql")?;
        for (name, bounds) in unmet {
            bounds.check(session, added(name), options)??;
        }
        let total = |part: fn(&Counts) -> u64| written.values().map(|written| part(&written.counts)).sum();
        Ok(Some(Counts { written: total(|counts| counts.written), skipped: total(|counts| counts.skipped) }))
    }

    /// A number that grows with each key that is another spelling of one in the table, or may be, since some keys are
    /// text and some are numbers or BLOBs.
    fn doubled_keys(&self, plan: &Plan) -> Result<u64> {
        let (session, mut names, mut values) = (&self.session, Vec::new(), Vec::new());
        let (mut is_spelled, mut mixed) = (false, String::new());
        for column in plan.key.iter().map(|&at| &plan.slots[at].column) {
            let (name, value) = (session.quote(&column.name), session.product.value_of_text(&column.kind));
            is_spelled |= value.is_some();
            if value.is_some() && !column.kind.is_number() {
                mixed += &format!(
                    " + total(typeof({name}) = 'text') * total(typeof({name}) <> 'text' AND {name} <> 0)"
                );
            }
            values.push(format!("quote({})", value.unwrap_or("{}").replace("{}", &name)));
            names.push(name);
        }
        if !is_spelled {
            return Ok(0);
        }
        let select = format!(
            "SELECT CAST(COUNT(*) - COUNT(DISTINCT {}){mixed} AS INTEGER) FROM (SELECT DISTINCT {} FROM {})",
            values.join(" || ',' || "),
            names.join(", "),
            session.table(&plan.name)
        );
        Ok(session.counts(&select)?[0])
    }

    /// Writes the rows of the spool, or `only` those.
    fn replay(
        &self,
        spool: &File,
        targets: &[Target],
        plans: &[Option<Arc<Plan>>],
        only: Option<&RowSet>,
        written: &mut HashMap<TableName, Written>,
        pass: &mut Pass<'_>,
    ) -> Result<()> {
        let mut file = spool.clone();
        file.rewind()?;
        let mut reader = Reader::open(AlwaysReady(file))?;
        let (mut lines, mut current, mut first) =
            (targets.iter().zip(plans), None::<(&Plan, Inserter<'_>)>, 0);
        while let Some(item) = reader.read()?.filter(|_| !pass.is_spoiled) {
            if let Item::Table(_) = item {
                if let Some(written) = current.take().and_then(|(plan, _)| written.get_mut(&plan.name)) {
                    written.tally.rest()?;
                }
                if let (target, Some(plan)) = lines.next().expect("each spooled table has a target") {
                    current = Some((&**plan, Inserter::new(&self.session, target, plan, &self.traces)?));
                }
            } else if let Item::Records(batch) = item {
                let Some((plan, inserter)) = &current else {
                    fail!("the records have no fields to create a table from")
                };
                let is_due =
                    |number| !pass.rejected.contains(number) && only.is_none_or(|only| only.contains(number));
                let due: Vec<_> =
                    (first..).zip(batch.records()).filter(|&(number, _)| is_due(number)).collect();
                first += batch.len() as u64;
                let written = written.entry(plan.name.clone()).or_default();
                inserter
                    .write(due.into_iter(), written, pass)
                    .with_context(|| format!("table {}", plan.name))?;
            }
        }
        Ok(())
    }

    fn read_back(&self, written: &mut HashMap<TableName, Written>, pass: &mut Pass<'_>) -> Result<()> {
        for (name, written) in written {
            let missing = |number| {
                pass.changed.insert(number);
                pass.is_spoiled = true;
            };
            std::mem::take(&mut written.tally)
                .check(&self.session, name, missing)
                .with_context(|| format!("reading {name} back"))?;
            if pass.is_spoiled && !self.session.settings.wants_transaction {
                fail!("table {name}: {}", read_back::CHANGED);
            }
        }
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        let session = &self.session;
        if let Err(error) = transaction::commit(session, self.options.wait) {
            if *error.kind() == Kind::AfterCommit {
                self.traces.leftovers().clear();
            }
            return Err(error);
        }
        let mut leftovers = std::mem::take(&mut *self.traces.leftovers());
        let mut is_changed = leftovers.len() > self.swaps.len() || self.swaps.is_empty();
        let mut spares = Vec::new();
        for (old, new) in &self.swaps {
            let spare = definition::scratch_name(old);
            for statement in session.product.swap(session, old, new, &spare) {
                match session.execute(&statement) {
                    Ok(()) => is_changed = true,
                    Err(failure) if is_changed || failure.class() == "08" => {
                        let place =
                            format!("putting {new} in the place of {old}, whose rows may now be in {spare}");
                        return Err(failure.spoken().context(place).with_kind(Kind::AfterCommit));
                    }
                    Err(failure) => {
                        self.traces.leftovers().append(&mut leftovers);
                        return Err(failure.spoken().context(format_args!("renaming {old}")));
                    }
                }
            }
            spares.push(spare);
        }
        for spare in spares.iter().rev() {
            if let Err(failure) = session.execute(&format!("DROP TABLE {}", session.table(spare))) {
                messages::warn(format_args!("the old rows are still in {spare}: {}", failure.spoken()));
            }
        }
        for LateCounter { statement, is_behind } in &self.late_counters {
            if let (Err(failure), true) = (session.execute(statement), is_behind) {
                let remedy = format!("the rows are committed, but a counter is behind; run {statement}");
                return Err(failure.spoken().context(remedy).with_kind(Kind::AfterCommit));
            }
        }
        let late = self.execute(statements::divide(session, &self.options).1);
        late.context("--post-sql, after the commit").map_err(|error| error.with_kind(Kind::AfterCommit))
    }

    /// What it cannot remove stays among the leftovers.
    pub fn undo(&mut self) {
        let leftovers = self.traces.leftovers().clone();
        if transaction::roll_back(&self.session).is_err() {
            return;
        }
        for leftover in leftovers.iter().rev() {
            if self.remove(leftover).is_err() {
                return;
            }
            self.traces.leftovers().pop();
        }
    }

    fn remove(&self, leftover: &Leftover) -> Result<()> {
        let session = &self.session;
        // Under a turn, so that no other run is adding rows unseen.
        transaction::begin(session, std::slice::from_ref(&leftover.table), true, Duration::ZERO)?;
        if !leftover.in_use.as_ref().map_or(Ok(false), |rows| session.has_row(rows))? {
            session.execute(&leftover.removal)?;
        }
        transaction::commit(session, Duration::ZERO)
    }
}
