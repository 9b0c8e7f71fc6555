//! What a mode that needs a key does with a table that has no primary key on either side, as a join table may not.

use cdm_base::{Mode, Result, names};
use cdm_rows::Target;

use super::TableSink;

#[derive(Debug, Clone)]
pub enum Way {
    /// The store has a key, or will ask for one.
    AsItIs,
    /// Rows are matched by these columns of a unique index.
    By(Vec<String>),
    /// That too makes the table equal to the stream.
    Replace,
}

impl TableSink {
    /// Comes once the run has its turn at the target.
    pub(super) fn settle_key(&mut self, mut target: Target) -> Result<Target> {
        let has_catalog = self.connector.capabilities.modes.contains(&Mode::Sync);
        if !has_catalog || !target.needs_key() || target.table.columns.is_empty() {
            return Ok(target);
        }
        let way = match self.keyless.get(&target.name) {
            Some(way) => way.clone(),
            None if target.key.is_empty() => self.way_without_key(&target)?,
            None => Way::AsItIs,
        };
        self.keyless.insert(target.name.clone(), way.clone());
        match way {
            Way::By(key) if target.key.is_empty() => target.key = fields(&target, &key).unwrap_or_default(),
            Way::Replace => target.mode = Mode::Replace,
            Way::By(_) | Way::AsItIs => {}
        }
        Ok(target)
    }

    fn way_without_key(&mut self, target: &Target) -> Result<Way> {
        let is_sync = target.mode == Mode::Sync;
        let Some(table) = self.store()?.columns(target)? else {
            return Ok(if is_sync { Way::Replace } else { Way::AsItIs });
        };
        if !table.key.is_empty() {
            return Ok(Way::AsItIs);
        }
        // An index lets rows repeat that have a null in it.
        let is_required = |name: &String| table.position(name).is_some_and(|at| !table.columns[at].nullable);
        let mut keys = self.store()?.unique_keys(&target.name)?;
        keys.retain(|key| {
            !self.options.by_position && key.iter().all(is_required) && fields(target, key).is_some()
        });
        // Any key gives a sync the same result, but not an upsert.
        if keys.len() == 1 || is_sync && !keys.is_empty() {
            return Ok(Way::By(keys.swap_remove(0)));
        }
        // A file's records may well have a key that nobody named, and a replace would reset the other columns.
        let has_whole_rows =
            self.options.schema.is_some() || target.table.columns.len() >= table.columns.len();
        if !is_sync || !has_whole_rows {
            return Ok(Way::AsItIs);
        }
        let mut referenced = self.store()?.referenced_keys(&target.name)?;
        referenced.retain(|key| !self.options.by_position && fields(target, key).is_some());
        Ok(referenced.into_iter().next().map_or(Way::Replace, Way::By))
    }
}

fn fields(target: &Target, columns: &[String]) -> Option<Vec<usize>> {
    columns.iter().map(|name| names::position(name, target.table.names())).collect()
}
