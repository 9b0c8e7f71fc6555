//! A write through a view reaches rows that the view does not show.
//!
//! A merge finds only those that it shows, and would add the others a second time. A delete cascades by the foreign
//! keys of its tables.

use cdm_base::{Error, Result, fail};
use cdm_rows::TableName;

use super::merge::{Merge, Merged};
use super::pool::Via;
use super::{ServerSink, load};
use crate::{Referrer, Writer};

const LOOK: &str = "cdm_base";

/// A table that a delete through a view could cascade into.
pub struct Watch {
    view: TableName,
    child: TableName,
    is_base: bool,
    /// Queries whose results change if it does.
    counts: Vec<String>,
}

impl Watch {
    pub fn measure<W: Writer>(&self, main: &mut W) -> Result<Vec<String>> {
        if !self.is_base
            && let Some(rows) = main.rows_changed(&self.child)?
        {
            return Ok(vec![rows.to_string()]);
        }
        self.counts.iter().map(|count| Ok(main.value(count)?.unwrap_or_default())).collect()
    }

    pub fn refusal(&self) -> Error {
        Error::failed(format!(
            "deleting from view {} would cascade into rows of {} that this write does not replace; write to the view's \
             table, or use --mode upsert",
            self.view, self.child
        ))
    }
}

impl<W: Writer> ServerSink<W> {
    /// The referrers of a view's tables, and those of them that must not change.
    pub(super) fn look_behind(&mut self, index: usize) -> Result<(Vec<Referrer>, Vec<Watch>)> {
        let (load, mut referrers, mut watches) = (&self.loads[index], Vec::new(), Vec::new());
        for base in &load.place.bases {
            let Some(table) = self.pool.get(Self::CATALOG)?.inspect(base)? else { continue };
            for other in &table.referrers {
                if !other.cascades || self.empties(&other.name) {
                    continue;
                }
                let catalog = self.pool.get(Self::CATALOG)?;
                let (child, is_base) = (catalog.table(&other.name), other.name == *base);
                let mut counts = Vec::new();
                if is_base {
                    let replaced = catalog.table(&load.name) + &load::filter(&self.options);
                    counts.push(format!(
                        "SELECT (SELECT COUNT(*) FROM {child}) - (SELECT COUNT(*) FROM {replaced})"
                    ));
                }
                for key in
                    catalog.foreign_keys(&other.name)?.iter().filter(|key| key.parent == *base && !is_base)
                {
                    let filled: Vec<String> = key
                        .columns
                        .iter()
                        .map(|[own, _]| format!("{} IS NOT NULL", catalog.quote(own)))
                        .collect();
                    counts.push(format!("SELECT COUNT(*) FROM {child} WHERE {}", filled.join(" AND ")));
                }
                watches.push(Watch { view: load.name.clone(), child: other.name.clone(), is_base, counts });
            }
            referrers.extend(table.referrers);
        }
        Ok((referrers, watches))
    }

    /// After a merge that has added rows.
    pub(super) fn check_hidden_keys(&mut self, index: usize) -> Result<()> {
        let load = &self.loads[index];
        if !load.is_view
            || load.merge_key.is_empty()
            || self.options.visible_only
            || !self.may_hide_keys(index)?
        {
            return Ok(());
        }
        let load = &self.loads[index];
        if Merge::new(self.pool.get(Via::Main)?, load, &mut Merged::default()).takes_a_row_twice()? {
            fail!(
                "view {} may hide rows that have the stream's keys, and no unique index keeps them from being \
                 doubled; write to its table, or give --visible-only to match only the rows that the view shows",
                load.name
            );
        }
        Ok(())
    }

    /// False if the catalog or a count rules it out.
    fn may_hide_keys(&mut self, index: usize) -> Result<bool> {
        let load = &self.loads[index];
        let key: Vec<&String> = load.merge_key.iter().map(|&at| &load.slots[at].column.name).collect();
        let mut tables = Vec::new();
        for base in &load.place.bases {
            let Some(table) = self.pool.get(Self::CATALOG)?.inspect(base)? else { return Ok(true) };
            let has_names = key.iter().all(|name| table.slots.iter().any(|slot| slot.column.name == **name));
            // With such an index, the table itself says which rows may be there together.
            let is_indexed = table
                .unique
                .iter()
                .flatten()
                .chain([&table.key])
                .flatten()
                .any(|column| key.contains(&column));
            tables.extend((!table.is_view).then_some((base, has_names, is_indexed)));
        }
        // Where some have the key's columns, the rows go to one of those.
        if tables.iter().any(|(_, has_names, _)| *has_names) {
            tables.retain(|(_, has_names, _)| *has_names);
        }
        let main = self.pool.get(Via::Main)?;
        for &(base, has_names, _) in
            tables.iter().filter(|(_, has_names, is_indexed)| !(*has_names && *is_indexed))
        {
            let [shown, all] = [&load.name, base].map(|name| {
                if has_names {
                    Merge::new(main, load, &mut Merged::default()).count_matches(name)
                } else {
                    format!("SELECT COUNT(*) FROM {}", main.table(name))
                }
            });
            main.execute(&W::savepoint(LOOK))?;
            let all = match main.value(&all) {
                Ok(all) => all,
                Err(error) if error.is_temporary() => return Err(error),
                Err(_) => {
                    return main
                        .roll_back(&[W::roll_back_to(LOOK), W::release_savepoint(LOOK)])
                        .map(|()| true);
                }
            };
            main.execute(&W::release_savepoint(LOOK))?;
            if main.value(&shown)?.unwrap_or_default().parse::<u64>()? < all.unwrap_or_default().parse()? {
                return Ok(true);
            }
        }
        Ok(tables.is_empty())
    }
}
