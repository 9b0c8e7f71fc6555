//! Where each table of the stream goes, and the checks that come before its first row.

use std::collections::HashSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use cdm_base::{Context, Mode, Result, fail, usage};
use cdm_commit::{Deletes, Sink};
use cdm_rows::{TableName, Target, Triggers};
use cdm_stream::Table;

use super::TableSink;

impl TableSink {
    /// A crash before the state is saved delivers a cursor's rows again, which only a key makes harmless.
    fn mode_for(&self, table: &Table) -> Result<Mode> {
        if let Some(copy) = self.copy_modes.get(&table.name) {
            return Ok(copy.mode);
        }
        let modes = self.connector.capabilities.modes;
        let may_repeat = table.cursor.is_some() && modes.contains(&Mode::Upsert);
        match self.mode {
            // With no fields there is no key, and no row stays.
            Some(Mode::Sync) if table.columns.is_empty() => Ok(Mode::Replace),
            None if may_repeat => Ok(Mode::Upsert),
            Some(Mode::Append) if may_repeat => usage!(
                "rows read by --cursor come again when they change or a run is repeated; use --mode upsert or skip, with a key"
            ),
            mode => Ok(mode.unwrap_or(modes[0])),
        }
    }

    pub(super) fn target_for(&self, table: Arc<Table>) -> Result<Target> {
        let given = &self.flags.rows.key;
        let parts = if given.is_empty() { &table.key } else { given };
        // A stream with no records may not know its fields.
        let parts = parts.iter().filter(|_| !table.columns.is_empty());
        let target = Target {
            name: self.template.apply(&table, &self.connector.capabilities)?,
            mode: self.mode_for(&table)?,
            key: parts.map(|part| table.find(part)).collect::<Result<_>>().context("--key")?,
            key_is_given: !given.is_empty(),
            is_increment: table.cursor.is_some(),
            table,
        };
        if let Some(at) = (1..target.key.len()).find(|&at| target.key[..at].contains(&target.key[at])) {
            usage!("the key names {:?} twice", target.table.columns[target.key[at]].name);
        }
        Ok(target)
    }

    /// Makes every check for all the tables that the stream announces.
    pub(super) fn expect(&mut self, tables: Vec<Arc<Table>>) -> Result<()> {
        self.options.tables_are_known = true;
        let mut names = HashSet::new();
        if !self.template.is_fixed()
            && let Some(twice) = tables.iter().find(|table| !names.insert(&table.name))
        {
            fail!("two tables of the stream are named {:?}; copy them in separate runs", twice.name);
        }
        let targets = tables.into_iter().map(|table| self.target_for(table)).collect::<Result<Vec<_>>>()?;
        self.admit(&targets)?;
        if self.options.dry_run {
            return Ok(());
        }
        // A later table for the same target meets what the first has made of it.
        let mut checked = HashSet::new();
        for target in &targets {
            if checked.insert(&target.name) && !target.table.columns.is_empty() {
                let target = self.settle_key(target.clone())?;
                self.store()?.check(&target)?;
            }
        }
        Ok(())
    }

    /// Takes this run's turn at the targets that are new to it, and looks at what they hold.
    pub(super) fn admit(&mut self, targets: &[Target]) -> Result<()> {
        self.store()?.announce(targets)?;
        let mut new = Vec::new();
        for target in targets {
            if self.keep_apart(target)? {
                new.push(target.clone());
            }
        }
        if !new.is_empty() && !self.options.dry_run {
            self.store()?.claim(&new)?;
        }
        for target in new {
            if self.filled_before.contains(&self.state_name(&target.name))
                && !self.store()?.exists(&target.name)?
            {
                fail!(
                    "table {}, which earlier runs filled, is gone, and this increment lacks their rows; \
                     remove the state file to load everything again, or give --retarget to go on without them; \
                     under --changes, cdm-read --copy-again brings just that table",
                    target.name
                );
            }
            let matters = target.mode == Mode::Fail || self.effects().deletes != Deletes::Nothing;
            let is_own = self.copy_modes.get(&target.table.name).is_some_and(|copy| copy.is_own);
            let had_rows = matters && !is_own && self.store()?.has_rows(&target.name)?;
            if had_rows && target.mode == Mode::Fail {
                fail!("table {} has rows, and the mode is fail", target.name);
            }
            self.check_triggers(&target)?;
            self.had_rows.insert(target.name, had_rows);
        }
        Ok(())
    }

    /// Several tables are a database that is being copied, whose triggers have run at the source already.
    fn check_triggers(&mut self, target: &Target) -> Result<()> {
        if self.options.triggers == Some(Triggers::Run) || self.options.recreate {
            return Ok(());
        }
        let names = self.store()?.triggers(target)?;
        if self.options.triggers.is_none() {
            self.triggers.extend(names.iter().map(|name| format!("{name} on {}", target.name)));
        }
        if self.fed_by.len() > 1
            && let Some(first) = self.triggers.first()
        {
            usage!(
                "trigger {first} may change or add rows as they are loaded; give --triggers run or --triggers skip"
            );
        }
        Ok(())
    }

    /// How a state file remembers a table.
    pub(super) fn state_name(&self, name: &TableName) -> String {
        format!("{name} of {}", self.identity)
    }

    /// Refuses two tables of the stream that the store would take for one, unless `--table` names
    /// that one. Returns whether the target is new.
    fn keep_apart(&mut self, target: &Target) -> Result<bool> {
        let stored = match self.stored_names.get(&target.name) {
            Some(stored) => stored.clone(),
            None => self.store()?.stored_name(&target.name)?,
        };
        self.stored_names.insert(target.name.clone(), stored.clone());
        let own = &target.table.name;
        match self.fed_by.entry(stored) {
            Entry::Occupied(other) if other.get() != own && !self.template.is_fixed() => fail!(
                "tables {:?} and {own:?} would both go to table {}; copy one in a run of its own, \
                 and give it another name with cdm-write --table",
                other.get(),
                other.key()
            ),
            Entry::Occupied(_) => Ok(false),
            Entry::Vacant(free) => {
                free.insert(own.clone());
                Ok(true)
            }
        }
    }
}
