//! Takes out the staged rows that must not be merged: orphans, and keys that the table would mistake.

use cdm_base::Result;
use cdm_rows::Rejects;
use cdm_rows::keys::{KEY_IS_WIDER, TAKEN_FOR_ANOTHER};

use super::{Merge, flag};
use crate::write::load::Load;
use crate::write::staging::{ROW, SPELLING};
use crate::{Codec, ForeignKey, Refusal, Writer};

impl<W: Writer> Merge<'_, W> {
    /// Rejects the rows that refer to one which is neither in the parent's table nor staged for it.
    /// Returns whether there were any.
    pub fn reject_orphans(
        &mut self,
        key: &ForeignKey,
        parent: Option<&Load<W>>,
        rejects: &mut Rejects<'_>,
    ) -> Result<bool> {
        let has = |load: &Load<W>, side: usize| {
            key.columns.iter().all(|pair| load.slots.iter().any(|slot| slot.column.name == pair[side]))
        };
        if !has(self.load, 0) || parent.is_some_and(|parent| !has(parent, 1)) {
            return Ok(false);
        }
        let [own, others]: [Vec<String>; 2] =
            [0, 1].map(|side| key.columns.iter().map(|pair| self.connection.quote(&pair[side])).collect());
        let mut from = format!(
            "{} s LEFT JOIN {} p ON {}",
            self.staged,
            self.connection.table(&key.parent),
            self.refers("s", "p", key)
        );
        let mut tests: Vec<String> = own.iter().map(|name| format!("s.{name} IS NOT NULL")).collect();
        tests.push(format!("p.{} IS NULL", others[0]));
        if let Some(staging) = parent.and_then(|parent| parent.staging.as_ref()) {
            let (list, staged) = (others.join(", "), self.connection.table(&staging.name));
            let coming = self.beside("_cdm_keys", &list, &format!("SELECT DISTINCT {list} FROM {staged}"))?;
            from += &format!(" LEFT JOIN {coming} q ON {}", self.refers("s", "q", key));
            tests.push(format!("q.{} IS NULL", others[0]));
        }
        let (before, reason) =
            (self.counts.rejected, format!("foreign key {} has no row to refer to", key.name));
        self.remove(&format!("SELECT s.{ROW} FROM {from} WHERE {}", tests.join(" AND ")), &reason, rejects)?;
        Ok(self.counts.rejected > before)
    }

    /// Takes out of the staging table the rows that would be merged with a row that is not theirs.
    pub(super) fn reject_mistaken_keys(&mut self, rejects: &mut Rejects<'_>) -> Result<()> {
        let (staged, key, same) = (self.staged.clone(), self.key.join(", "), self.same_key());
        let in_table = format!("SELECT DISTINCT s.{ROW} FROM {staged} s JOIN {} t ON {same}", self.table);
        let (load, loose) = (self.load, &self.load.loose_keys);
        let differs = |(&slot, form): (&usize, &&str)| {
            let column = self.connection.quote(&load.slots[slot].column.name);
            format!(
                "{} <> {}",
                form.replace('?', &format!("t.{column}")),
                form.replace('?', &format!("s.{column}"))
            )
        };
        let differences: Vec<String> = loose.forms.iter().map(differs).collect();
        if !differences.is_empty() {
            self.remove(
                &format!("{in_table} WHERE {}", differences.join(" OR ")),
                TAKEN_FOR_ANOTHER,
                rejects,
            )?;
        }
        for slot in loose.guarded.iter().map(|&at| &load.slots[at]) {
            let name = self.connection.quote(&slot.column.name);
            let [old, new] = [format!("t.{name}"), format!("s.{name}")]
                .map(|column| slot.codec.exactly(&column).unwrap_or(column));
            let differs = self.connection.is_changed(&old, &new, &slot.column.kind);
            let others =
                format!("{in_table} WHERE t.{name} IS NOT NULL AND s.{name} IS NOT NULL AND {differs}");
            self.remove(&others, KEY_IS_WIDER, rejects)?;
        }
        if loose.has_spellings {
            let firsts = format!(
                "SELECT {key}, MIN({ROW}) AS {ROW} FROM {staged} WHERE {SPELLING} IS NOT NULL \
                 GROUP BY {key} HAVING MIN({SPELLING}) <> MAX({SPELLING})"
            );
            let firsts = self.beside("_cdm_firsts", ROW, &firsts)?;
            let spellings =
                format!("SELECT t.*, f.{SPELLING} FROM {firsts} t JOIN {staged} f ON f.{ROW} = t.{ROW}");
            let spellings = self.beside("_cdm_keys", &key, &spellings)?;
            let others = format!(
                "SELECT s.{ROW} FROM {staged} s JOIN {spellings} t ON {same} WHERE s.{SPELLING} <> t.{SPELLING}"
            );
            self.remove(&others, if loose.has_rest { KEY_IS_WIDER } else { TAKEN_FOR_ANOTHER }, rejects)?;
        }
        for (slot, name) in self.filled.clone() {
            if load.mode.updates() && load.slots[slot].is_fixed && !load.merge_key.contains(&slot) {
                let changes = format!(
                    "{in_table} WHERE {} = 1 AND (s.{name} <> t.{name} \
                     OR s.{name} IS NULL AND t.{name} IS NOT NULL OR t.{name} IS NULL AND s.{name} IS NOT NULL)",
                    flag::<W>(slot)
                );
                let reason = format!(
                    "the row with this key has another {name}, which the server does not let change; leave it out with cdm-map --drop"
                );
                self.remove(&changes, &reason, rejects)?;
            }
        }
        Ok(())
    }

    /// Rejects the rows whose numbers `select` gives.
    fn remove(&mut self, select: &str, reason: &str, rejects: &mut Rejects<'_>) -> Result<()> {
        let rows = self.connection.query(&format!("{select} ORDER BY 1"))?.concat();
        for rows in rows.chunks(1000) {
            for row in rows {
                self.reject(row.parse()?, Refusal { reason: reason.into(), ..Refusal::default() }, rejects)?;
            }
            self.report(rejects)?;
            self.connection.execute(&format!(
                "DELETE FROM {} WHERE {ROW} IN ({})",
                self.staged,
                rows.join(", ")
            ))?;
        }
        Ok(())
    }
}
