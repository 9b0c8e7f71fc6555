//! Keeps a delete from cascading by a foreign key that the server does not show to this account.

use cdm_base::{Error, Result};
use cdm_rows::TableName;

use super::load::{self, Load};
use super::merge::{Merge, Merged};
use super::pool::Via;
use super::views::Watch;
use super::writer::Unseen;
use super::{ServerSink, seen};
use crate::Writer;

const TRIAL: &str = "cdm_trial";
const WATCHED: &str = "cdm_watched";

/// The inner error says what stands in the way.
type Delete<W> = fn(&mut ServerSink<W>, &[usize]) -> Result<Result<()>>;

impl<W: Writer> ServerSink<W> {
    /// Runs `delete`, which deletes from those of the group's tables that are chosen.
    ///
    /// Where an unseen key cannot be ruled out, that is only a trial, in which one that restricts may refuse.
    /// The rows are then deleted with the keys unchecked, so that none cascades.
    pub(super) fn delete_within_sight(
        &mut self,
        group: &[usize],
        is_chosen: fn(&Load<W>) -> bool,
        delete: Delete<W>,
    ) -> Result<Result<()>> {
        let (mut chosen, mut watches) = (Vec::new(), Vec::new());
        for &index in group {
            if !is_chosen(&self.loads[index]) {
                continue;
            }
            let (behind, watched) = self.look_behind(index)?;
            watches.extend(watched);
            let (load, main) = (&self.loads[index], self.pool.get(Via::Main)?);
            let unseen = match load.is_view {
                _ if self.options.visible_only => continue,
                true => main.unseen_behind_view(&load.name, &load.place.bases, &behind)?,
                false => main.unseen_referrers(&load.name, &load.referrers, &load::filter(&self.options))?,
            };
            // A trial could leave what a trigger writes.
            if unseen == Unseen::Certain {
                let would_delete = match load.syncs() {
                    true => Merge::new(main, load, &mut Merged::default()).has_absent()?,
                    false => seen::has_rows(main, &load.name, &self.options, false)?,
                };
                if would_delete {
                    return Err(out_of_sight(&load.name));
                }
            }
            chosen.push((index, unseen));
        }
        if chosen.iter().all(|(_, unseen)| *unseen == Unseen::None) {
            return self.delete_watched(group, delete, &watches);
        }
        self.pool.get(Via::Main)?.execute(&W::savepoint(TRIAL))?;
        let tried = self.delete_watched(group, delete, &watches)?;
        let main = self.pool.get(Via::Main)?;
        main.roll_back(&[W::roll_back_to(TRIAL), W::release_savepoint(TRIAL)])?;
        if tried.is_err() {
            return Ok(tried);
        }
        main.without_key_checks(|main| {
            for (index, unseen) in chosen {
                let load = &self.loads[index];
                let statement = match load.syncs() {
                    true => Merge::new(main, load, &mut Merged::default()).delete_absent()?,
                    false => load.delete(main, &self.options),
                };
                if main.delete_rows(&statement)? > 0 && unseen == Unseen::Certain {
                    return Err(out_of_sight(&load.name));
                }
            }
            Ok(())
        })?;
        Ok(Ok(()))
    }

    /// Takes the delete back if it has changed a watched table.
    fn delete_watched(
        &mut self,
        group: &[usize],
        delete: Delete<W>,
        watches: &[Watch],
    ) -> Result<Result<()>> {
        if watches.is_empty() {
            return delete(self, group);
        }
        let main = self.pool.get(Via::Main)?;
        let before = watches.iter().map(|watch| watch.measure(main)).collect::<Result<Vec<_>>>()?;
        main.execute(&W::savepoint(WATCHED))?;
        let deleted = delete(self, group)?;
        let main = self.pool.get(Via::Main)?;
        for (watch, before) in watches.iter().zip(before).filter(|_| deleted.is_ok()) {
            if watch.measure(main)? != before {
                main.roll_back(&[W::roll_back_to(WATCHED), W::release_savepoint(WATCHED)])?;
                return Ok(Err(watch.refusal()));
            }
        }
        main.execute(&W::release_savepoint(WATCHED))?;
        Ok(deleted)
    }
}

fn out_of_sight(name: &TableName) -> Error {
    Error::failed(format!(
        "deleting from {name} may change a table that this account cannot see, by a foreign key or a trigger; use \
         --mode upsert, or an account that has PROCESS, SHOW VIEW and privileges on that table, or give --visible-only \
         to let it happen"
    ))
}
