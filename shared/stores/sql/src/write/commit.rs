//! What happens after the stream's end: DDL on tables in use, deletes, merges and the commit.

use cdm_base::{Context, Error, Kind, Result, fail, interrupt};
use cdm_rows::{Rejects, TableName};

use super::bounds::Bounds;
use super::load::{Change, Load};
use super::pool::Via;
use super::{ServerSink, seen};
use crate::{Writer, ahead};

impl<W: Writer> ServerSink<W> {
    /// Does all that can still reject a row, and returns how many were skipped.
    pub(super) fn apply(&mut self, rejects: &mut Rejects<'_>) -> Result<u64> {
        self.renew_referrers()?;
        for load in &self.loads {
            self.check_cascades(load, |name| self.empties(name))?;
        }
        self.take_merge_turns()?;
        let groups = self.parents_first();
        for index in groups.concat() {
            self.widen(index).with_context(|| self.loads[index].name.to_string())?;
            self.reshape(index).with_context(|| self.loads[index].name.to_string())?;
        }
        self.run_pre_sql()?;
        for [off, _] in &self.switches {
            self.pool.get(Via::Main)?.execute(off).context("--triggers skip")?;
        }
        for load in self.loads.iter().filter(|load| load.is_view && load.deletes()) {
            self.pool.get(Via::Main)?.hold_view(&load.name)?;
        }
        let mut bounds = self.look_before_deleting()?;
        let mut postponed = Vec::new();
        for group in groups.iter().rev() {
            self.delete_within_sight(group, Load::deletes, |sink, group| sink.delete_group(group).map(Ok))??;
            if self.delete_within_sight(group, Load::syncs, Self::delete_absent)?.is_err() {
                postponed.push(group);
            }
        }
        let without_keys =
            (0..self.loads.len()).map(|index| self.delete_null_keys(index)).collect::<Result<Vec<_>>>()?;
        for (bounds, load) in bounds.iter_mut().zip(&self.loads).filter(|(_, load)| load.deletes()) {
            bounds.after_delete(self.pool.get(Via::Main)?, load, &self.options)?;
        }
        let mut skipped = 0;
        for group in &groups {
            for (index, merged) in self.merge_group(group, rejects)? {
                bounds[index].added =
                    self.loads[index].staging.as_ref().map_or(0, |staging| staging.rows) - merged.rejected;
                skipped += merged.skipped;
                self.changed.entry(index).or_default().merged = merged.stored;
                if merged.stored.is_some_and(|[added, _]| added > 0) {
                    self.check_hidden_keys(index)?;
                }
            }
        }
        for group in postponed {
            self.delete_within_sight(group, Load::syncs, Self::delete_absent)??;
        }
        for (index, changed) in &mut self.changed {
            changed.deleted = changed.deleted.map(|rows| rows + without_keys[*index]);
        }
        for [_, on] in &self.switches {
            self.pool.get(Via::Main)?.execute(on).context("--triggers skip")?;
        }
        for (index, bounds) in bounds.into_iter().enumerate() {
            let load = &self.loads[index];
            match bounds.check(self.pool.get(load.via)?, load, &load.table, &self.options)? {
                Ok(()) => {}
                Err(error) if self.options.post_sql.is_empty() => return Err(error),
                Err(_) => self.unmet.push((index, bounds)),
            }
        }
        Ok(skipped)
    }

    /// Returns the bounds of each load.
    fn look_before_deleting(&mut self) -> Result<Vec<Bounds>> {
        let loads: Vec<_> = self.loads.iter().map(|load| (load, self.claims_at_merge(&load.name))).collect();
        let found = ahead::for_each(self.pool.get(Via::Main)?, &loads, |main, &(load, is_late)| {
            if !load.deletes() {
                return Ok((Bounds::default(), false));
            }
            let has_rows = is_late && seen::has_rows(main, &load.name, &self.options, false)?;
            Ok((Bounds::before_delete(main, load, &self.options)?, has_rows))
        })?;
        let with_rows = self.loads.iter().zip(&found).filter(|(_, (_, has_rows))| *has_rows);
        self.found_rows.extend(with_rows.map(|(load, _)| load.name.clone()));
        Ok(found.into_iter().map(|(bounds, _)| bounds).collect())
    }

    /// Whether this write deletes every row of a table.
    pub(super) fn empties(&self, name: &TableName) -> bool {
        self.options.replace_where.is_none()
            && self.known.get(name).is_some_and(|&index| self.loads[index].deletes())
    }

    /// `is_replaced` says whether the stream holds a table.
    pub(super) fn check_cascades(
        &self,
        load: &Load<W>,
        is_replaced: impl Fn(&TableName) -> bool,
    ) -> Result<()> {
        let is_whole = self.options.replace_where.is_none();
        for other in load.referrers.iter().filter(|other| other.cascades && load.deletes()) {
            if !(is_whole && is_replaced(&other.name)) {
                fail!(
                    "deleting from {} would cascade into rows of {} that this write does not replace; \
                     use --mode sync or upsert, or replace all of both tables in one stream",
                    load.name,
                    other.name
                );
            }
        }
        Ok(())
    }

    /// Gives a table the wider types of its slots, where the source's type or a staged value calls for them.
    fn widen(&mut self, index: usize) -> Result<()> {
        for widened in std::mem::take(&mut self.loads[index].widened) {
            let (load, connection) = (&self.loads[index], self.pool.get(Self::CATALOG)?);
            let slot = &load.slots[widened.slot];
            if let Some((test, staging)) = widened.only_if.zip(load.staging.as_ref()) {
                let test = test.replace('?', &connection.quote(&slot.column.name));
                let beyond = connection.any_row(&format!("{} WHERE {test}", connection.table(&staging.name)));
                if connection.value(&beyond)?.is_none() {
                    continue;
                }
            }
            let forth = connection.change_type(&load.name, &slot.column.name, &slot.sql_type)?;
            let back = connection.change_type(&load.name, &slot.column.name, &widened.old_type)?;
            let outcome = format!("column {:?} was widened", slot.column.name);
            match connection.execute(&forth) {
                Ok(()) if W::DDL_COMMITS => self.pool.undo.push(back),
                Err(error) if W::DDL_COMMITS => {
                    return Err(self.after_failed_step(Self::CATALOG, error, &outcome));
                }
                other => other?,
            }
        }
        Ok(())
    }

    /// Recreates or adds to a table that others can see, which blocks them from here to the commit.
    fn reshape(&mut self, index: usize) -> Result<()> {
        let load = &self.loads[index];
        if load.change == Change::Recreate && load.via == Via::Main {
            let main = self.pool.get(Via::Main)?;
            main.execute(&format!("DROP TABLE {}", main.table(&load.name)))?;
            return load.creation(main)?.iter().try_for_each(|sql| main.execute(sql));
        }
        for at in load.built..load.slots.len() {
            let load = &self.loads[index];
            if load.added_by_others.contains(&at) {
                continue;
            }
            let (connection, slot) = (self.pool.get(Self::CATALOG)?, &load.slots[at]);
            let (table, column) = (connection.table(&load.name), connection.quote(&slot.column.name));
            let added = load
                .add_column(connection, &load.name, at)
                .iter()
                .try_for_each(|sql| connection.execute(sql));
            if !W::DDL_COMMITS {
                added?;
            } else if let Err(error) = added {
                return Err(self.after_failed_step(
                    Self::CATALOG,
                    error,
                    &format!("column {column} was added"),
                ));
            } else {
                self.pool.undo.push(format!("ALTER TABLE {table} DROP COLUMN {column}"));
            }
        }
        Ok(())
    }

    /// Only the first call runs it.
    pub(super) fn run_pre_sql(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_run_pre_sql, true) {
            return Ok(());
        }
        let statements = self.options.pre_sql.clone();
        self.run_in_transaction(&statements).context("--pre-sql")
    }

    /// Runs the user's SQL. A savepoint shows whether it committed after all, as a procedure can.
    fn run_in_transaction(&mut self, statements: &[String]) -> Result<()> {
        for sql in statements {
            let main = self.pool.get(Via::Main)?;
            main.execute(&W::savepoint("cdm_open"))?;
            let outcome = main.execute(sql);
            if let Err(error) = &outcome
                && error.is_temporary()
            {
                return outcome;
            }
            let close =
                if outcome.is_ok() { W::release_savepoint("cdm_open") } else { W::roll_back_to("cdm_open") };
            let has_ended = match main.execute(&close) {
                Ok(()) => false,
                Err(error) => !error.is_temporary() && interrupt::requested().is_none(),
            };
            if has_ended {
                self.keep_all();
                let error = outcome.err().unwrap_or_else(|| Error::failed("it ended the transaction"));
                return Err(error.context("what came before may be committed").with_kind(Kind::AfterCommit));
            }
            outcome?;
        }
        Ok(())
    }

    pub(super) fn commit_all(&mut self) -> Result<()> {
        self.publish()?;
        // The main connection must not have locked the new tables yet.
        if W::DDL_COMMITS {
            self.publish_schema(false)?;
        }
        let main = self.pool.get(Via::Main)?;
        // Otherwise they end with the connection.
        let staged = self.loads.iter().filter_map(|load| load.staging.as_ref());
        let temporary: Vec<String> = staged
            .filter(|staging| staging.via == Via::Main && !W::DDL_COMMITS)
            .map(|staging| main.table(&staging.name))
            .collect();
        if !temporary.is_empty() {
            main.execute(&format!("DROP TABLE {}", temporary.join(", ")))?;
        }
        let counters = ahead::for_each(main, &self.loads, |main, load| {
            let numbered = load.numbered();
            if numbered.is_empty() {
                return Ok(None);
            }
            main.continue_counters(&load.name, &numbered).with_context(|| format!("table {}", load.name))
        })?;
        // A policy or another owner could have hidden rows from the counters.
        if !W::DDL_COMMITS {
            self.publish_schema(false)?;
        }
        self.continue_free_sequences()?;
        let post_sql = self.options.post_sql.clone();
        let (inside, after) =
            post_sql.split_at(post_sql.iter().take_while(|sql| W::ends_transaction(sql).is_none()).count());
        self.run_in_transaction(inside).context("--post-sql")?;
        for (index, bounds) in &self.unmet {
            let load = &self.loads[*index];
            bounds.check(self.pool.get(Via::Main)?, load, &load.name, &self.options)??;
        }
        self.commit_main()?;
        let main = self.pool.get(Via::Main)?;
        for sql in counters.iter().flatten() {
            main.execute(sql).map_err(|error| {
                error
                    .context(format_args!("the rows are committed, but a counter is behind; run {sql}"))
                    .with_kind(Kind::AfterCommit)
            })?;
        }
        self.publish_schema(true)?;
        for sql in after {
            if let Err(error) = self.pool.get(Via::Main)?.execute(sql) {
                return Err(error
                    .context("the rows are committed, but --post-sql failed")
                    .with_kind(Kind::AfterCommit));
            }
        }
        Ok(())
    }

    /// Gives the tables that were built under scratch names their real ones, all at once.
    fn publish(&mut self) -> Result<()> {
        let mut moves = Vec::new();
        for load in self.loads.iter().filter(|load| load.table != load.name) {
            if load.change == Change::Recreate {
                moves.push((load.name.clone(), self.pool.scratch_name(load.name.schema.clone())));
            }
            moves.push((load.table.clone(), load.name.clone()));
        }
        if moves.is_empty() {
            return Ok(());
        }
        // The claims on those names end with the main connection.
        self.pool.get(Via::Main)?.execute(W::PING)?;
        let autocommit = self.pool.get(Via::Autocommit)?;
        let back: Vec<_> = moves.iter().rev().map(|(from, to)| (to.clone(), from.clone())).collect();
        let (forth, back) = (autocommit.rename_tables(&moves), autocommit.rename_tables(&back));
        autocommit.shield();
        let renamed = autocommit.execute(&forth);
        if let Err(error) = renamed {
            return Err(self.after_failed_step(Via::Autocommit, error, "new tables took their names"));
        }
        self.pool.undo.push(back);
        Ok(())
    }

    fn commit_main(&mut self) -> Result<()> {
        let main = self.pool.get(Via::Main)?;
        // A connection that was lost earlier shows up here, while the outcome is still certain.
        main.execute(W::PING)?;
        interrupt::check()?;
        main.shield();
        match main.execute("COMMIT") {
            Ok(()) => {}
            // After a time-out the server may well answer again, with the commit done.
            Err(error) if error.is_temporary() => return Err(self.unknown(error, "the rows were committed")),
            Err(error) => return Err(self.after_failed_step(Via::Main, error, "the rows were committed")),
        }
        self.keep_all();
        self.pool.has_committed = true;
        Ok(())
    }

    /// From here on, taking DDL back could drop committed rows.
    fn keep_all(&mut self) {
        self.pool.undo.clear();
        self.pool.created.clear();
    }

    /// A server that still answers has refused the step. Otherwise it may or may not have taken it.
    fn after_failed_step(&mut self, via: Via, error: Error, outcome: &str) -> Error {
        if let Ok(connection) = self.pool.get(via)
            && connection.execute(W::PING).is_ok()
        {
            return error.context("at the commit");
        }
        self.unknown(error, outcome)
    }

    fn unknown(&mut self, error: Error, outcome: &str) -> Error {
        self.keep_all();
        self.pool.scratch.clear();
        error.context(format_args!("it is unknown whether {outcome}")).with_kind(Kind::AfterCommit)
    }
}
