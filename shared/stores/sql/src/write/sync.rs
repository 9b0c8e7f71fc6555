//! The deletes of `--mode sync`.
//!
//! They come before the merge where they can, since a new row may have the unique value of one that goes.
//! A row that others refer to waits until after it, since they may be moved to another.

use cdm_base::{Error, Result, fail};

use super::ServerSink;
use super::isolate::Undo;
use super::merge::{Merge, Merged};
use super::pool::Via;
use crate::{Fault, Writer};

impl<W: Writer> ServerSink<W> {
    /// See [`super::load::Load::replaces_null_keys`]. Returns how many rows went.
    pub(super) fn delete_null_keys(&mut self, index: usize) -> Result<u64> {
        let load = &self.loads[index];
        if !load.replaces_null_keys() {
            return Ok(0);
        }
        let main = self.pool.get(Via::Main)?;
        let is_null = Merge::new(main, load, &mut Merged::default()).has_null_key("");
        let rows = format!("{} WHERE {is_null}", main.table(&load.name));
        if main.value(&main.any_row(&rows))?.is_none() {
            return Ok(0);
        }
        for other in load.referrers.iter().filter(|other| other.cascades) {
            let keys = self.pool.get(Self::CATALOG)?.foreign_keys(&other.name)?;
            if keys.iter().any(|key| key.parent == load.name && key.cascades && !load.is_merge_key(key)) {
                fail!(
                    "deleting the rows of {} that have no key would cascade into {}; give the table a primary key",
                    load.name,
                    other.name
                );
            }
        }
        self.pool.get(Via::Main)?.delete_rows(&format!("DELETE FROM {rows}"))
    }

    /// Deletes the rows whose keys the stream lacks, from a group of tables. The inner error says what stands in the way.
    pub(super) fn delete_absent(&mut self, group: &[usize]) -> Result<Result<()>> {
        let loads: Vec<_> =
            group.iter().map(|&index| &self.loads[index]).filter(|load| load.syncs()).collect();
        let mut deletes = Vec::new();
        for load in &loads {
            for other in load.referrers.iter().filter(|other| other.cascades) {
                let mut keys = self.pool.get(Self::CATALOG)?.foreign_keys(&other.name)?;
                keys.retain(|key| key.parent == load.name && key.cascades);
                let (mut counts, mut has_dependents) = (Merged::default(), keys.is_empty());
                let mut merge = Merge::new(self.pool.get(Via::Main)?, load, &mut counts);
                for key in &keys {
                    has_dependents |= merge.has_dependents(&other.name, key)?;
                }
                if has_dependents {
                    return Ok(Err(Error::failed(format!(
                        "deleting the rows of {} that the stream lacks would cascade into rows of {} that stay; \
                         sync both tables in one stream, or use --mode upsert",
                        load.name, other.name
                    ))));
                }
            }
            deletes
                .push(Merge::new(self.pool.get(Via::Main)?, load, &mut Merged::default()).delete_absent()?);
        }
        let Some(first) = loads.first() else { return Ok(Ok(())) };
        let is_tangled = group.len() > 1 || first.refers_to_itself();
        let deleted = Undo::Savepoint.run(self.pool.get(Via::Main)?, |main| {
            if let Some(all) = W::together(&deletes).filter(|_| deletes.len() > 1) {
                return main.store(&all);
            }
            if is_tangled {
                main.delete_leaves(&deletes)?;
            }
            deletes.iter().map(|delete| main.store(delete)).sum()
        });
        match deleted {
            Ok(rows) => {
                self.changed.entry(group[0]).or_default().deleted = (!is_tangled).then_some(rows);
                Ok(Ok(()))
            }
            Err(Fault::Failed(error)) => Err(error),
            Err(refused) => Ok(Err(Error::from(refused).context(format_args!(
                "deleting the rows of {} that the stream lacks (sync the tables that refer to them in the same stream, or use --mode upsert)",
                first.name
            )))),
        }
    }
}
