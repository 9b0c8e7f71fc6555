//! Lets a sync move a unique value from one row to another, as when two trade places.
//!
//! A server checks each row as it changes. So the row that gives the value up first gets a stand-in, which lasts until
//! its own record is merged or it is deleted.

use std::collections::HashSet;

use cdm_base::Result;
use cdm_rows::{TableName, Triggers, keys};
use cdm_stream::Type;

use super::ServerSink;
use super::isolate::Undo;
use super::pool::Via;
use crate::{Fault, Referrer, Slot, Writer};

/// The columns of a table that foreign keys refer to.
pub fn referenced_columns<W: Writer>(
    catalog: &mut W,
    name: &TableName,
    referrers: &[Referrer],
) -> Result<HashSet<String>> {
    let mut columns = HashSet::new();
    for other in referrers {
        let keys = catalog.foreign_keys(&other.name)?.into_iter().filter(|key| key.parent == *name);
        columns.extend(keys.flat_map(|key| key.columns).map(|[_, column]| column));
    }
    Ok(columns)
}

impl<W: Writer> ServerSink<W> {
    /// Returns whether some row now has a stand-in. Where none can be given, the row that wants the value is refused.
    pub(super) fn free_moving_values(&mut self, index: usize) -> Result<bool> {
        let load = &self.loads[index];
        let Some(staging) = load.staging.as_ref().filter(|_| load.syncs()) else { return Ok(false) };
        // A record that lacks the field would leave the stand-in in its row.
        let filled = |name: &String| {
            load.slots
                .iter()
                .position(|slot| slot.column.name == *name)
                .filter(|&at| staging.present[at] == staging.rows)
        };
        let indexes = load
            .unique
            .iter()
            .flatten()
            .filter_map(|columns| columns.iter().map(filled).collect::<Option<Vec<_>>>());
        let mut has_freed = false;
        for slots in indexes.filter(|slots| !load.merge_key.iter().all(|part| slots.contains(part))) {
            let main = self.pool.get(Via::Main)?;
            let [key, columns]: [Vec<String>; 2] = [&load.merge_key, &slots]
                .map(|slots| slots.iter().map(|&at| main.quote(&load.slots[at].column.name)).collect());
            let tables = [&load.name, &staging.name].map(|name| main.table(name));
            let holders = keys::holders(&tables[0], &tables[1], &key, &columns);
            if main.value(&main.one_row(&holders, 0))?.is_none() {
                continue;
            }
            // Neither the table's history, a trigger nor a row that refers to this one may learn of a stand-in.
            let catalog = self.pool.get(Self::CATALOG)?;
            if catalog.keeps_history(&load.name)? {
                break;
            }
            if self.options.triggers != Some(Triggers::Skip)
                && !catalog.triggers(&load.name, &["UPDATE", "DELETE"])?.is_empty()
            {
                break;
            }
            let referenced = referenced_columns(catalog, &load.name, &load.referrers)?;
            let (main, mut choices) = (self.pool.get(Via::Main)?, Vec::new());
            for (&at, column) in slots.iter().zip(&columns).rev() {
                let slot = &load.slots[at];
                let is_identity = load.merge_key.contains(&at) || slot.is_fixed || slot.column.auto_increment;
                if !is_identity && !referenced.contains(&slot.column.name) {
                    choices.extend(
                        stand_ins(main, slot, column, &tables)?
                            .into_iter()
                            .map(|value| (column.clone(), value)),
                    );
                }
            }
            let same =
                key.iter().map(|part| format!("t.{part} = s.{part}")).collect::<Vec<_>>().join(" AND ");
            for choice in choices {
                let update = main.update(&tables[0], &format!("({holders}) s"), &same, &[choice]);
                match Undo::Savepoint.run(main, |main| main.store(&update)) {
                    Ok(_) => {
                        has_freed = true;
                        break;
                    }
                    Err(Fault::Refused(_)) => {}
                    Err(Fault::Failed(error)) => return Err(error),
                }
            }
        }
        Ok(has_freed)
    }
}

/// Expressions for a value of the row `t` that no row of `tables` is likely to have.
fn stand_ins<W: Writer>(
    main: &mut W,
    slot: &Slot<W::Codec>,
    column: &str,
    tables: &[String],
) -> Result<Vec<String>> {
    let mut values = Vec::from_iter(slot.column.nullable.then(|| "NULL".to_string()));
    let is_text = ["text", "char", "varchar", "citext"].iter().any(|name| slot.sql_type.starts_with(name));
    match slot.column.kind {
        Type::String(_) if is_text => {
            values.push(format!("CONCAT('~', t.{column})"));
            values.push(format!("CONCAT('~', SUBSTRING(t.{column} FROM 2))"));
            values.push(format!("CONCAT('~', SUBSTRING(REVERSE(t.{column}) FROM 2))"));
        }
        ref kind if kind.integer_range().is_some() => {
            let mut ends: Vec<i128> = Vec::new();
            for table in tables {
                let row = main.query(&format!("SELECT MIN({column}), MAX({column}) FROM {table}"))?.concat();
                ends.extend(row.iter().filter_map(|end| end.parse::<i128>().ok()));
            }
            if let Some((least, most)) = ends.iter().min().zip(ends.iter().max()) {
                values.push(format!("t.{column} + {}", most - least + 1));
            }
        }
        _ => {}
    }
    Ok(values)
}
