//! A row store as the target of a stream of changes.
//!
//! Such a stream has copies of tables, which a [`TableSink`] writes, and transactions, which an applier does.
//! Each kind is committed before the other goes on. That is always between transactions, and each table's
//! position is in its commit, so a run that fails later leaves the target ahead of the state and no worse.

mod backlog;
mod copies;
mod fold;
mod following;
mod overflow;
mod positions;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cdm_base::units::count;
use cdm_base::{Context, Error, Kind, Mode, Result, fail, usage};
use cdm_commit::{Changes, Deletes, Downstream, Effects, Prepared, Sink, WriteRequest};
use cdm_rows::changes::COPY;
use cdm_rows::{TableName, Target, WriteOptions};
use cdm_stage::messages;
use cdm_stream::bson::Unwrapper;
use cdm_stream::{Batch, Change, Checkpoint, Item, Operation, Table};

use super::TableSink;
use following::{Following, Settings};
use positions::Positions;

/// What the records that come next are.
enum Place {
    Nowhere,
    /// Nothing has followed the table line yet.
    Table(Target),
    Copy(Target),
    Changes {
        target: Target,
        change: Change,
        number: usize,
        is_new: bool,
    },
    /// After a commit, until the next table or change line.
    Committed(Target),
}

pub struct ChangeSink {
    copies: TableSink,
    job: String,
    allow_empty: bool,
    is_subset: bool,
    /// Every table line is that of a copy, even if no record follows.
    is_first_copy: bool,
    is_copying: bool,
    following: Option<Following>,
    positions: Positions,
    place: Place,
    /// The tables whose lines came alone, with the source's counters.
    counters: BTreeMap<TableName, Target>,
    /// By target, the one table of the stream that goes there.
    sources: BTreeMap<TableName, String>,
    /// The targets that are known to exist.
    found: BTreeSet<TableName>,
    totals: Prepared,
    /// The records that are in the target for good.
    committed: u64,
    /// The copies have all their rows, and wait for their commit.
    copies_are_finished: bool,
}

impl ChangeSink {
    pub fn new(mut copies: TableSink, request: WriteRequest<'_>) -> Result<Self> {
        let (begin, options, able) = (&request.job.begin, &copies.options, &copies.connector.capabilities);
        if !able.applies_changes {
            usage!("{} cannot apply changes; write them to files, as a log", able.name);
        }
        if !options.pre_sql.is_empty() || !options.post_sql.is_empty() || options.replace_where.is_some() {
            usage!(
                "--pre-sql, --post-sql and --replace-where belong to one load, and do not go with changes"
            );
        }
        if copies.flags.all_columns {
            usage!("a check that every column has a field belongs to one load, and does not go with changes");
        }
        if options.reset_others {
            usage!(
                "--reset-others does not go with changes, where a missing field is one that has not changed"
            );
        }
        let Some(job) = begin.job.clone() else { fail!("the stream has changes, and names no job") };
        copies.mode = copies.mode.filter(|mode| mode.deletes());
        Ok(Self {
            copies,
            job,
            allow_empty: request.args.allow_empty,
            is_subset: begin.subset,
            is_first_copy: begin.resumable || begin.state.as_ref().is_some_and(|state| state.seen.is_none()),
            is_copying: false,
            following: None,
            positions: Positions::new(begin, request.args.retarget),
            place: Place::Nowhere,
            counters: BTreeMap::new(),
            sources: BTreeMap::new(),
            found: BTreeSet::new(),
            totals: Prepared::default(),
            committed: 0,
            copies_are_finished: false,
        })
    }

    fn following(&mut self) -> Result<&mut Following> {
        if let Some(following) = self.following.take() {
            return Ok(self.following.insert(following));
        }
        let TableSink { connector, options, flags, clock, .. } = &self.copies;
        let store = self.copies.open_store(WriteOptions {
            with_schema: false,
            recreate: false,
            ..options.clone()
        })?;
        let Some(applier) = store.into_applier(&self.job)? else {
            usage!("{} cannot apply changes", connector.capabilities.name)
        };
        let settings = Settings {
            store: connector.capabilities.name,
            has_types: connector.capabilities.columns,
            clock: *clock,
            coerce: flags.coerce,
            by_position: options.by_position,
            add_columns: options.add_columns,
            has_trigger_policy: options.triggers.is_some(),
        };
        Ok(self.following.insert(Following::new(applier, settings)))
    }

    fn target_for(&mut self, table: Arc<Table>) -> Result<Target> {
        let target = Target { mode: Mode::Upsert, is_increment: true, ..self.copies.target_for(table)? };
        let (name, own) = (&target.name, &target.table.name);
        let first = self.sources.entry(name.clone()).or_insert_with(|| own.clone());
        if first != own {
            usage!(
                "table {name} cannot be a copy of both {first:?} and {own:?}; give --table a name with ${{tableName}}"
            );
        }
        let mut key: Vec<&String> = target.key.iter().map(|&at| &target.table.columns[at].name).collect();
        let mut logged: Vec<&String> = target.table.key.iter().collect();
        key.sort();
        logged.sort();
        if target.key_is_given && !logged.is_empty() && key != logged {
            usage!("the log names the rows of {own:?} by its own key, so --key cannot give another");
        }
        let able = &self.copies.connector.capabilities;
        if key.is_empty() && !able.transactions && !target.table.columns.is_empty() {
            usage!(
                "{own:?} has no key, without which {} cannot take each change once; give --key",
                able.name
            );
        }
        Ok(target)
    }

    fn start_table(&mut self, table: Arc<Table>) -> Result<()> {
        self.leave_table()?;
        let target = self.target_for(table)?;
        if self.is_first_copy {
            return self.start_copy(target);
        }
        self.place = Place::Table(target);
        Ok(())
    }

    fn leave_table(&mut self) -> Result<()> {
        if let Place::Table(target) = &self.place {
            let target = target.clone();
            self.ensure_exists(&target)?;
            self.counters.insert(target.name.clone(), target);
        }
        Ok(())
    }

    /// A new table that has no rows shows only in its table line.
    fn ensure_exists(&mut self, target: &Target) -> Result<()> {
        if self.found.contains(&target.name) {
            return Ok(());
        }
        let exists = if self.is_copying {
            self.copies.store()?.exists(&target.name)?
        } else {
            self.following()?.applier.exists(&target.name)?
        };
        self.found.insert(target.name.clone());
        if exists { Ok(()) } else { self.open_copy(target.clone()) }
    }

    fn start_changes(&mut self, change: Change, out: &mut Downstream<'_>) -> Result<()> {
        // All rows come again, so it does not matter if the table is gone.
        if let (Operation::Truncate, COPY, Place::Table(target)) = (change.op, &*change.position, &self.place)
        {
            let name = self.copies.state_name(&target.name);
            self.copies.filled_before.remove(&name);
        }
        if change.op == Operation::Insert && change.position == COPY {
            match &self.place {
                // The end of a new table's copy, which had no records.
                Place::Table(target) => return self.start_copy(target.clone()),
                Place::Copy(_) => return Ok(()),
                _ => {}
            }
        }
        let mut target = match std::mem::replace(&mut self.place, Place::Nowhere) {
            Place::Nowhere => fail!("a change has come before any table"),
            Place::Table(target) | Place::Copy(target) | Place::Committed(target) => target,
            Place::Changes { target, .. } => target,
        };
        self.ensure_exists(&target)?;
        self.finish_copies(out)?;
        self.commit_copies()?;
        // Every row is about to come again, so a new column will be filled.
        target.is_increment = change.op != Operation::Truncate;
        if change.op == Operation::Truncate && change.position == COPY {
            self.positions.note(&target.name, None);
        }
        let number = self.enter(&target)?;
        let following = self.following()?;
        following.check_era(number, &change)?;
        let is_new = following.begin(number, &change);
        let reached = following.position(number);
        self.positions.note(&target.name, reached);
        self.place = Place::Changes { target, change, number, is_new };
        Ok(())
    }

    /// See [`Following::enter`].
    fn enter(&mut self, target: &Target) -> Result<usize> {
        let following = self.following()?;
        let number = following.enter(target)?;
        let found = following.position(number);
        self.positions.check(&target.name, found).map(|()| number)
    }

    fn records(&mut self, batch: Batch, out: &mut Downstream<'_>) -> Result<()> {
        match (&self.place, &mut self.following) {
            (Place::Changes { is_new: false, .. }, _) => self.totals.skipped += batch.len() as u64,
            (Place::Changes { target, change, number, .. }, Some(following)) => {
                self.totals.written += batch.len() as u64;
                following.write(*number, change, &batch)?;
                self.totals.filled.push(self.copies.state_name(&target.name));
                self.totals.filled.dedup();
            }
            (Place::Table(target), _) => {
                self.start_copy(target.clone())?;
                self.copies.records(&batch, out)?;
            }
            (Place::Copy(_), _) => self.copies.records(&batch, out)?,
            _ => fail!("records have come with no table or change line before them"),
        }
        Ok(())
    }

    /// All that can still fail short of a commit.
    fn settle(&mut self, out: &mut Downstream<'_>) -> Result<Prepared> {
        self.leave_table()?;
        self.place = match std::mem::replace(&mut self.place, Place::Nowhere) {
            Place::Nowhere => Place::Nowhere,
            Place::Table(target) | Place::Copy(target) | Place::Committed(target) => Place::Committed(target),
            Place::Changes { target, .. } => Place::Committed(target),
        };
        self.finish_copies(out)?;
        if !self.counters.is_empty() {
            self.commit_copies()?;
        }
        for target in std::mem::take(&mut self.counters).into_values() {
            self.enter(&target)?;
        }
        if let Some(following) = &mut self.following {
            following.flush()?;
            following.applier.check_references()?;
        }
        self.totals.filled.sort();
        self.totals.filled.dedup();
        Ok(Prepared { positions: self.positions.spelled(), ..self.totals.clone() })
    }

    fn commit_changes(&mut self) -> Result<()> {
        let Some(following) = &mut self.following else { return Ok(()) };
        following.commit()?;
        self.committed = self.totals.written;
        Ok(())
    }

    /// See [`TableSink::located`].
    fn located<T>(
        &mut self,
        out: &mut Downstream<'_>,
        work: impl FnOnce(&mut Self, &mut Downstream<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut is_jobs = false;
        let outcome = work(self, &mut |item| out(item).inspect_err(|_| is_jobs = true));
        outcome.map_err(|error: Error| {
            if is_jobs || *error.kind() == Kind::Usage { error } else { error.context(&self.copies.location) }
        })
    }

    /// A dry run plans the copies, and only counts the changes.
    fn rehearse(&mut self, item: Item, out: &mut Downstream<'_>) -> Result<()> {
        match item {
            Item::Change(_) => (self.is_first_copy, self.place) = (false, Place::Nowhere),
            Item::Table(table) if self.is_first_copy => self.start_table(table)?,
            Item::Records(batch) if self.is_first_copy => self.records(batch, out)?,
            Item::Records(batch) => self.totals.written += batch.len() as u64,
            _ => {}
        }
        Ok(())
    }
}

impl Sink for ChangeSink {
    fn target(&self) -> String {
        self.copies.target()
    }

    fn unwrapper(&self) -> Unwrapper {
        self.copies.unwrapper()
    }

    fn changes(&self) -> Changes {
        Changes::Applied
    }

    fn effects(&self) -> Effects {
        let own = self.copies.effects();
        let deletes = if self.is_subset { Deletes::Nothing } else { own.deletes };
        Effects { deletes, repeat_is_harmless: true, ..own }
    }

    fn write(&mut self, item: Item, out: &mut Downstream<'_>) -> Result<()> {
        self.located(out, |sink, out| match item {
            Item::Schema(line) => {
                sink.is_first_copy = true;
                sink.copies.write(Item::Schema(line), out)
            }
            Item::Upcoming(tables) if sink.is_first_copy => sink.expect_copies(tables),
            Item::File(_) => fail!("the stream holds files, and a table takes records"),
            item if sink.copies.options.dry_run => sink.rehearse(item, out),
            Item::Table(table) => sink.start_table(table),
            Item::Change(change) => sink.start_changes(change, out),
            Item::Records(batch) => sink.records(batch, out),
            _ => Ok(()),
        })
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint, out: &mut Downstream<'_>) -> Result<Prepared> {
        if !checkpoint.visible {
            usage!("{} cannot keep a part of a copy for a later run", self.target());
        }
        self.located(out, |sink, out| {
            let prepared = sink.settle(out)?;
            sink.commit_copies()?;
            sink.commit_changes().map(|()| prepared)
        })
    }

    fn prepare(&mut self, out: &mut Downstream<'_>) -> Result<Prepared> {
        self.located(out, Self::settle)
    }

    fn commit(&mut self) -> Result<()> {
        self.commit_copies().and_then(|()| self.commit_changes()).with_context(|| self.target())?;
        let triggers = self.following.as_ref().map(|following| following.triggers.join(", "));
        if let Some(triggers) = triggers.filter(|triggers| !triggers.is_empty()) {
            messages::note(format_args!("these triggers ran, and may have changed rows: {triggers}"));
        }
        Ok(())
    }

    fn plan(&mut self) -> Result<String> {
        if self.is_copying {
            return self.copies.plan();
        }
        Ok(format!("-- {}: {} of changes", self.target(), count(self.totals.written, "record")))
    }

    fn abort(&mut self) -> Option<String> {
        let is_atomic = self.copies.connector.capabilities.transactions;
        let has_applied = self.following.take().is_some() && !is_atomic;
        let staying = if has_applied { self.totals.written } else { self.committed };
        let own = (staying > 0)
            .then(|| format!("up to {}, which the next run takes into account", count(staying, "record")));
        let left: Vec<String> = own.into_iter().chain(self.copies.abort()).collect();
        (!left.is_empty()).then(|| left.join(", and "))
    }
}
