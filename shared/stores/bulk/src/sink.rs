//! The order of a write: claim, load, check, swap.

use std::collections::{BTreeMap, BTreeSet};

use cdm_base::{Error, Kind, Mode, Result, fail, usage};
use cdm_claim::Lease;
use cdm_rows::apply::Applier;
use cdm_rows::{Counts, Preview, Rejects, RowSink, TableName, Target, WriteOptions};
use cdm_stage::messages;
use cdm_stream::{Batch, Table};

use crate::apply::BulkApplier;
use crate::{BulkStore, Commit, Generation, Loader, staging};

pub struct BulkSink<S: BulkStore> {
    pub(crate) store: S,
    options: WriteOptions,
    current: Option<Load<S::Encoder>>,
    /// The loaders of tables that the stream has left. They still owe answers, which may be rejects.
    left: Vec<(String, Loader)>,
    counts: Counts,
    written: BTreeMap<String, u64>,
    /// The tables that the commit swaps.
    staged: BTreeSet<String>,
    /// The tables that are written with no claim, and what each was at the start.
    watched: BTreeMap<String, Generation>,
    /// Those that this account may not claim, with their modes. Under `fail` the rows are counted afterwards.
    unclaimable: BTreeMap<String, Mode>,
    leases: BTreeMap<String, Lease>,
}

struct Load<E> {
    table: String,
    target: Target,
    loader: Loader,
    encoder: E,
}

impl<S: BulkStore + 'static> BulkSink<S> {
    pub fn boxed(store: S, options: WriteOptions) -> Box<dyn RowSink> {
        Box::new(Self {
            store,
            options,
            current: None,
            left: Vec::new(),
            counts: Counts::default(),
            written: BTreeMap::new(),
            staged: BTreeSet::new(),
            watched: BTreeMap::new(),
            unclaimable: BTreeMap::new(),
            leases: BTreeMap::new(),
        })
    }
}

impl<S: BulkStore> BulkSink<S> {
    fn replaces(&self, target: &Target) -> bool {
        crate::replaces(target, &self.options)
    }

    fn take_lease(&mut self, table: &str) -> Result<Lease> {
        let (leases, name) = self.store.leases(table);
        Lease::take(leases, &name, table, self.options.wait)
    }

    /// Takes the claim, if the mode needs one.
    fn take_turn(&mut self, table: &str, target: &Target) -> Result<()> {
        let checks_first = target.mode == Mode::Fail || (S::LOOKS_KEYS_UP && target.mode != Mode::Upsert);
        let needs_claim = self.replaces(target) || (checks_first && !self.options.is_shard);
        if !needs_claim || self.leases.contains_key(table) || self.unclaimable.contains_key(table) {
            return Ok(());
        }
        match self.take_lease(table) {
            Ok(lease) => _ = self.leases.insert(table.into(), lease),
            Err(error) if !S::is_denial(&error) => return Err(error),
            Err(_) if !self.replaces(target) => {
                self.store.check_unclaimed(table)?;
                self.unclaimable.insert(table.into(), target.mode);
            }
            Err(error) => {
                let why =
                    format!("to keep other runs away from {table}, the account needs {}", S::CLAIM_NEEDS);
                return Err(error.context(why));
            }
        }
        Ok(())
    }

    /// Before a write straight to the table, waits for the end of a commit that would sweep its rows away.
    fn settled_generation(&mut self, table: &str) -> Result<Generation> {
        let generation = self.store.generation(table)?;
        if !matches!(generation, Generation::Partial(_)) {
            return Ok(generation);
        }
        let mut _turn = None;
        if !self.leases.contains_key(table) {
            match self.take_lease(table) {
                Ok(lease) => _turn = Some(lease),
                Err(error) if S::is_denial(&error) => return Ok(generation),
                Err(error) => return Err(error),
            }
        }
        if matches!(self.store.generation(table)?, Generation::Partial(_)) {
            if self.store.count_rows(table, 1)? == 0 {
                self.store.set_generation(table, &Generation::Whole(staging::unique_name()))?;
            } else {
                messages::warn(format_args!(
                    "a replace of {table} was cut short, and cdm-read refuses it until one has run to its end"
                ));
            }
        }
        self.store.generation(table)
    }

    fn leave_table(&mut self) {
        if let Some(load) = self.current.take().filter(|load| load.loader.was_used()) {
            self.left.push((load.table, load.loader));
        }
    }

    fn settle_left(&mut self, rejects: &mut Rejects<'_>) -> Result<()> {
        while let Some((table, loader)) = self.left.first_mut() {
            let counts = match loader.finish(rejects) {
                Ok(counts) => counts,
                Err(error) => return Err(self.explain(error)),
            };
            self.counts.written += counts.written;
            self.counts.skipped += counts.skipped;
            *self.written.entry(table.clone()).or_default() += counts.written;
            self.left.remove(0);
        }
        Ok(())
    }

    /// The failure to report if another run has replaced a table that this one writes straight to.
    fn overtaken(&mut self) -> Result<Option<Error>> {
        for (table, before) in &self.watched {
            let after = self.store.generation(table)?;
            if after != *before && after != Generation::Missing {
                return Ok(Some(Error::temporary(format!(
                    "another run replaced {table} during this write, and some of its rows may be gone; run the job again"
                ))));
            }
        }
        Ok(None)
    }

    /// A server may report the swap to a request in flight as any kind of failure.
    fn explain(&mut self, error: Error) -> Error {
        if error.status() != 1 {
            return error;
        }
        self.overtaken().ok().flatten().unwrap_or(error)
    }

    /// Rows that went straight to a table are right only if no other run changed it under them.
    fn check_direct_writes(&mut self) -> Result<()> {
        if let Some(error) = self.overtaken()? {
            return Err(error);
        }
        for (table, _) in self.unclaimable.iter().filter(|(_, mode)| **mode == Mode::Fail) {
            let own = self.written.get(table).copied().unwrap_or(0);
            if self.store.count_rows(table, own + 1)? > own {
                fail!("another run wrote to {table} at the same time, and the mode is fail");
            }
        }
        self.leases.values().try_for_each(Lease::check)
    }

    fn swap(store: &mut S, tables: &BTreeSet<String>, commit: &Commit<'_>) -> Result<()> {
        if S::SWAP_IS_ATOMIC {
            return store.swap(commit);
        }
        let id = staging::unique_name();
        let before = tables.iter().map(|table| store.generation(table)).collect::<Result<Vec<_>>>()?;
        for table in tables {
            commit.step(table)?;
            store.set_generation(table, &Generation::Partial(id.clone()))?;
        }
        let marks = commit.steps();
        if let Err(error) = store.swap(commit) {
            // If no row has changed, taking the marks off leaves the tables as they were.
            if commit.steps() == marks && commit.holds_all() {
                for (table, generation) in tables.iter().zip(&before) {
                    if store.set_generation(table, generation).is_ok() {
                        commit.step_was_refused();
                    }
                }
            }
            return Err(error);
        }
        for table in tables {
            commit.step(table)?;
            store.set_generation(table, &Generation::Whole(id.clone()))?;
        }
        Ok(())
    }
}

impl<S: BulkStore + 'static> RowSink for BulkSink<S> {
    fn stored_name(&mut self, name: &TableName) -> Result<TableName> {
        self.store.table_name(name).map(TableName::bare)
    }

    fn claim(&mut self, targets: &[Target]) -> Result<()> {
        // In order of name, so that two runs never wait for each other.
        let mut by_name = BTreeMap::new();
        for target in targets {
            by_name.insert(self.store.table_name(&target.name)?, target);
        }
        by_name.iter().try_for_each(|(table, target)| self.take_turn(table, target))
    }

    fn exists(&mut self, name: &TableName) -> Result<bool> {
        let table = self.store.table_name(name)?;
        self.store.exists(&table)
    }

    fn has_rows(&mut self, name: &TableName) -> Result<bool> {
        let table = self.store.table_name(name)?;
        Ok(self.store.count_rows(&table, 1)? > 0)
    }

    fn columns(&mut self, target: &Target) -> Result<Option<Table>> {
        let table = self.store.table_name(&target.name)?;
        self.store.columns(&table, target)
    }

    fn plan(&mut self, target: &Target) -> Result<Preview> {
        let table = self.store.table_name(&target.name)?;
        self.store.plan(&table, target)
    }

    fn start_table(&mut self, target: &Target) -> Result<()> {
        let table = self.store.table_name(&target.name)?;
        self.take_turn(&table, target)?;
        self.leave_table();
        if self.replaces(target) {
            self.staged.insert(table.clone());
        } else if !self.watched.contains_key(&table) {
            let generation = self.settled_generation(&table)?;
            self.watched.insert(table.clone(), generation);
        }
        let mut opened = self.store.open(&table, target)?;
        if S::KEYS_ARE_TEXT
            && let Some((loader, _)) = &mut opened
        {
            loader.keep_text_keys_apart(&target.table);
        }
        if let Some(generation @ Generation::Missing) = self.watched.get_mut(&table) {
            *generation = self.store.generation(&table)?;
        }
        self.current =
            opened.map(|(loader, encoder)| Load { table, target: target.clone(), loader, encoder });
        Ok(())
    }

    fn write(&mut self, batch: &Batch, rejects: &mut Rejects<'_>) -> Result<()> {
        if let Some(load) = &self.current
            && self.store.table_name(&load.target.name)? != load.table
        {
            self.start_table(&load.target.clone())?;
        }
        self.settle_left(rejects)?;
        let Some(load) = &mut self.current else {
            usage!("the records came with no columns, so there is no key among them")
        };
        if let Some(lease) = self.leases.get(&load.table) {
            lease.check()?;
        }
        load.loader.write(batch, &mut load.encoder, rejects).map_err(|error| self.explain(error))
    }

    fn pause(&mut self, rejects: &mut Rejects<'_>) -> Result<()> {
        self.settle_left(rejects)?;
        match &mut self.current {
            Some(load) if self.staged.is_empty() => {
                load.loader.flush(rejects).map_err(|error| self.explain(error))
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self, rejects: &mut Rejects<'_>) -> Result<Counts> {
        self.leave_table();
        self.settle_left(rejects)?;
        self.store.finish(self.counts.written)?;
        self.check_direct_writes()?;
        Ok(self.counts)
    }

    fn commit(&mut self) -> Result<()> {
        if self.staged.is_empty() {
            return Ok(());
        }
        let commit = Commit::new(&self.leases);
        match Self::swap(&mut self.store, &self.staged, &commit) {
            Err(error) if commit.has_begun() => {
                let tables = Vec::from_iter(self.staged.iter().map(String::as_str)).join(", ");
                let state =
                    if S::SWAP_IS_ATOMIC { "may or may not be replaced" } else { "may be partly replaced" };
                Err(error
                    .context(format!("{tables} {state}; run the job again"))
                    .with_kind(Kind::AfterCommit))
            }
            outcome => outcome,
        }
    }

    fn into_applier(self: Box<Self>, _job: &str) -> Result<Option<Box<dyn Applier>>> {
        Ok(Some(Box::new(BulkApplier::new(*self))))
    }

    fn irrevocable(&self) -> u64 {
        if !self.staged.is_empty() {
            return 0;
        }
        let left = self.left.iter().map(|(_, loader)| loader);
        let open = left.chain(self.current.as_ref().map(|load| &load.loader));
        self.counts.written + open.map(Loader::sent).sum::<u64>()
    }
}

impl<S: BulkStore> Drop for BulkSink<S> {
    /// A request that is still in flight could bring back what is discarded, so the loaders end first.
    /// The claims go last.
    fn drop(&mut self) {
        self.current = None;
        self.left.clear();
        self.store.discard();
    }
}
