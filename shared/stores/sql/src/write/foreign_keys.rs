//! Fills and empties tables in the order of their foreign keys, and a cycle of them as one.

use cdm_base::{Context, Error, Mode, Result};
use cdm_rows::{Rejects, TableName, order};
use cdm_schema::ddl;

use super::ServerSink;
use super::isolate::Undo;
use super::load::filter;
use super::merge::{Merge, Merged};
use super::pool::Via;
use crate::{Fault, ForeignKey, Writer};

impl<W: Writer> ServerSink<W> {
    /// Positions in `loads`, as [`order::parents_first`] groups them.
    pub(super) fn parents_first(&self) -> Vec<Vec<usize>> {
        let mut parents = vec![Vec::new(); self.loads.len()];
        for (parent, load) in self.loads.iter().enumerate() {
            for &child in load.referrers.iter().filter_map(|other| self.known.get(&other.name)) {
                parents[child].push(parent);
            }
        }
        order::parents_first(&parents)
    }

    /// Whether a table's rows may refer to ones that come later in the stream.
    pub(super) fn may_precede_parent(&mut self, name: &TableName) -> Result<bool> {
        let are_known = self.options.tables_are_known;
        if are_known && self.turns.len() <= self.known.len() + 1 {
            return Ok(false);
        }
        let keys = self.pool.get(Self::CATALOG)?.foreign_keys(name)?;
        let is_to_come =
            |parent: &TableName| self.turns.contains_key(parent) && !self.known.contains_key(parent);
        Ok(keys.iter().any(|key| key.parent != *name && (!are_known || is_to_come(&key.parent))))
    }

    /// Deletes the rows that a replace stands for.
    pub(super) fn delete_group(&mut self, group: &[usize]) -> Result<()> {
        let loads: Vec<_> =
            group.iter().map(|&index| &self.loads[index]).filter(|load| load.deletes()).collect();
        let Some(first) = loads.first() else { return Ok(()) };
        let mut referrers = loads.iter().flat_map(|load| &load.referrers);
        let is_closed = referrers.all(|other| self.empties(&other.name));
        let main = self.pool.get(Via::Main)?;
        let deletes: Vec<String> = loads.iter().map(|load| load.delete(main, &self.options)).collect();
        let is_cycle = group.len() > 1 || first.refers_to_itself();
        // The deletes of a cycle give no count for each table, and only the summary needs one.
        if is_cycle && !cdm_stage::messages::is_quiet() {
            for &index in group.iter().filter(|&&index| self.loads[index].deletes()) {
                let rows = format!("FROM {}{}", main.table(&self.loads[index].name), filter(&self.options));
                self.changed.entry(index).or_default().deleted = Some(count(main, &rows)?);
            }
        }
        let deleted = match W::together(&deletes).filter(|_| deletes.len() > 1) {
            Some(all) => main.execute(&all),
            None if !is_cycle => main
                .delete_rows(&deletes[0])
                .map(|rows| self.changed.entry(group[0]).or_default().deleted = Some(rows)),
            None if is_closed => {
                main.without_key_checks(|main| deletes.iter().try_for_each(|delete| main.execute(delete)))
            }
            None => deletes.iter().try_for_each(|delete| main.execute(delete)),
        };
        let remedy = if is_closed {
            ""
        } else {
            " (given a unique key, --mode sync keeps the rows that come again, which other tables may refer to)"
        };
        deleted.with_context(|| format!("deleting from {}{remedy}", first.name))
    }

    /// Returns what became of the rows of each table that has any.
    pub(super) fn merge_group(
        &mut self,
        group: &[usize],
        rejects: &mut Rejects<'_>,
    ) -> Result<Vec<(usize, Merged)>> {
        let has_rows =
            |&index: &usize| self.loads[index].staging.as_ref().is_some_and(|staging| staging.rows > 0);
        let mut merged: Vec<(usize, Merged)> =
            group.iter().copied().filter(has_rows).map(|index| (index, Merged::default())).collect();
        for (index, counts) in &mut merged {
            let load = &self.loads[*index];
            Merge::new(self.pool.get(load.via)?, load, counts).prepare(rejects)?;
        }
        // For each table in which a row has a stand-in value, its rejects so far.
        let mut freed = Vec::new();
        for (index, counts) in &merged {
            freed.push(self.free_moving_values(*index)?.then_some(counts.rejected));
        }
        if let [(index, counts)] = &mut merged[..] {
            let load = &self.loads[*index];
            Merge::new(self.pool.get(load.via)?, load, counts).run(rejects)?;
        } else if !merged.is_empty() {
            let names: Vec<String> =
                merged.iter().map(|(index, _)| self.loads[*index].name.to_string()).collect();
            let cycle = format!("tables {} refer to each other, and are loaded as one", names.join(", "));
            self.merge_cycle(&mut merged, &cycle, rejects)?;
        }
        for ((index, counts), before) in merged.iter().zip(freed) {
            if before.is_some_and(|before| counts.rejected > before) {
                return Err(cdm_rows::keys::holder_rejected(&self.loads[*index].name));
            }
        }
        Ok(merged)
    }

    fn merge_cycle(
        &mut self,
        merged: &mut [(usize, Merged)],
        cycle: &str,
        rejects: &mut Rejects<'_>,
    ) -> Result<()> {
        let mut keys: Vec<Vec<ForeignKey>> = Vec::new();
        for (index, _) in merged.iter() {
            keys.push(self.pool.get(Self::CATALOG)?.foreign_keys(&self.loads[*index].name)?);
        }
        let (loads, main) = (&self.loads, self.pool.get(Via::Main)?);
        let members: Vec<_> = merged.iter().map(|(index, _)| &loads[*index]).collect();
        // The server will not say which row is at fault, so those without a parent are found first.
        let mut has_found = true;
        while std::mem::take(&mut has_found) {
            for ((index, counts), keys) in merged.iter_mut().zip(&keys) {
                for key in keys {
                    let parent = members.iter().find(|load| load.name == key.parent).copied();
                    has_found |=
                        Merge::new(main, &loads[*index], counts).reject_orphans(key, parent, rejects)?;
                }
            }
        }
        if W::together(&[]).is_none() {
            return merge_unchecked(main, &members, merged, &keys, cycle, rejects);
        }
        let count_rows = |main: &mut W| -> Result<Vec<u64>> {
            let skipping = members.iter().filter(|load| load.mode == Mode::Skip);
            skipping.map(|load| count(main, &format!("FROM {}", main.table(&load.name)))).collect()
        };
        let before = count_rows(main)?;
        let mut attempt = || {
            let mut statements = Vec::new();
            for (load, (_, counts)) in members.iter().zip(merged.iter_mut()) {
                statements.extend(Merge::new(main, load, counts).all_statements()?);
            }
            let all = W::together(&statements).unwrap_or_default();
            Undo::Savepoint.run(main, |main| main.store(&all))
        };
        let refusal = match attempt() {
            Ok(_) => {
                let added = count_rows(main)?
                    .into_iter()
                    .zip(before)
                    .map(|(after, before)| after.saturating_sub(before));
                for (((_, counts), load), added) in merged.iter_mut().zip(&members).zip(added) {
                    let offered = load.staging.as_ref().map_or(0, |staging| staging.rows) - counts.rejected;
                    counts.skipped = offered.saturating_sub(added);
                }
                return Ok(());
            }
            Err(Fault::Refused(refusal)) => refusal,
            Err(Fault::Failed(error)) => return Err(error),
        };
        // One table after the other finds the rows at fault, if the rows themselves form no cycle.
        for (load, (_, counts)) in members.iter().zip(merged.iter_mut()) {
            let mut merge = Merge::new(main, load, counts);
            merge.fails_on_orphan = Some(Error::from(Fault::Refused(refusal.clone())).context(cycle));
            merge.run(rejects)?;
        }
        Ok(())
    }
}

fn count<W: Writer>(connection: &mut W, rows: &str) -> Result<u64> {
    Ok(connection.value(&format!("SELECT COUNT(*) {rows}"))?.unwrap_or_default().parse()?)
}

/// For a server that checks each row as it comes: turns that off, and makes the check afterwards.
fn merge_unchecked<W: Writer>(
    main: &mut W,
    members: &[&super::load::Load<W>],
    merged: &mut [(usize, Merged)],
    keys: &[Vec<ForeignKey>],
    cycle: &str,
    rejects: &mut Rejects<'_>,
) -> Result<()> {
    let mut checks = Vec::new();
    let mut watch = |main: &mut W, table: &TableName, key: &ForeignKey| {
        let columns: Vec<[String; 2]> =
            key.columns.iter().map(|pair| pair.each_ref().map(|name| main.quote(name))).collect();
        let orphans = ddl::orphans(&main.table(table), &main.table(&key.parent), &columns);
        count(main, &orphans)
            .map(|before| checks.push((format!("foreign key {} of {table}", key.name), orphans, before)))
    };
    for (load, keys) in members.iter().zip(keys) {
        keys.iter().try_for_each(|key| watch(main, &load.name, key))?;
        // An update of a column that another table refers to would not be passed on to it.
        let outside = load
            .referrers
            .iter()
            .filter(|other| load.mode.updates() && members.iter().all(|member| member.name != other.name));
        for other in outside {
            for key in main
                .foreign_keys(&other.name)?
                .iter()
                .filter(|key| key.parent == load.name && !load.is_merge_key(key))
            {
                watch(main, &other.name, key)?;
            }
        }
    }
    main.without_key_checks(|main| {
        members
            .iter()
            .zip(merged)
            .try_for_each(|(load, (_, counts))| Merge::new(main, load, counts).run(rejects))
    })?;
    for (name, orphans, before) in checks {
        if count(main, &orphans)? > before {
            return Err(Error::failed(format!(
                "{cycle}: {name} would have no row to refer to, since that was rejected or changed"
            )));
        }
    }
    Ok(())
}
