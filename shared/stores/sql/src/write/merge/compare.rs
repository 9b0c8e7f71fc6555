//! Compares the staged keys with the table's: the rows that a sync deletes, and those that a view would double.

use cdm_base::Result;
use cdm_rows::TableName;

use super::Merge;
use crate::write::staging::{PRESENT, ROW};
use crate::{Fault, ForeignKey, Writer};

impl<W: Writer> Merge<'_, W> {
    /// The staged keys as `s`, and the condition that one is exactly that of `t`.
    fn staged_keys(&self) -> (String, String) {
        let mut same = self.same_key();
        for (&slot, form) in &self.load.loose_keys.forms {
            let column = self.connection.quote(&self.load.slots[slot].column.name);
            same += &format!(
                " AND {} = {}",
                form.replace('?', &format!("t.{column}")),
                form.replace('?', &format!("s.{column}"))
            );
        }
        (format!("SELECT DISTINCT {} FROM {}", self.key.join(", "), self.staged), same)
    }

    /// The statement that deletes the rows whose keys are not staged.
    pub fn delete_absent(&mut self) -> Result<String> {
        self.connection.analyse_staging(&self.staged)?;
        let (keys, same) = self.staged_keys();
        let mut delete =
            self.connection.delete_unmatched(&self.table, &format!("({keys})"), &same, &self.key[0]);
        if self.load.replaces_null_keys() {
            delete += &format!(" AND NOT ({})", self.has_null_key("t."));
        }
        Ok(delete)
    }

    /// Whether the table has a row whose key is not staged.
    pub fn has_absent(&mut self) -> Result<bool> {
        let (keys, same) = self.staged_keys();
        let absent =
            format!("{} t LEFT JOIN ({keys}) s ON {same} WHERE s.{} IS NULL", self.table, self.key[0]);
        Ok(self.connection.value(&self.connection.any_row(&absent))?.is_some())
    }

    pub fn has_null_key(&self, prefix: &str) -> String {
        self.key.iter().map(|part| format!("{prefix}{part} IS NULL")).collect::<Vec<_>>().join(" OR ")
    }

    /// After the merge: whether the table would take one of the rows once more. It is left as it was.
    pub fn takes_a_row_twice(&mut self) -> Result<bool> {
        const TRIAL: &str = "cdm_twice";
        let (staged, table) = (self.staged.clone(), self.table.clone());
        let joined = format!("FROM {staged} s JOIN {table} t ON {}", self.same_key());
        // A record with few fields may be fit only for an update.
        let fullest = |from: &str| {
            self.connection.one_row(&format!("SELECT s.{ROW} {from} ORDER BY s.{PRESENT} DESC"), 0)
        };
        let [shown, any] = [&joined, &format!("FROM {staged} s")].map(|from| fullest(from));
        let row = match self.connection.value(&shown)? {
            Some(row) => row,
            None => self.connection.value(&any)?.unwrap_or_default(),
        };
        let chosen = format!("FROM {staged} s WHERE s.{ROW} = {row}");
        let matches = format!("{joined} WHERE s.{ROW} = {row}");
        let mut statements = Vec::new();
        for (columns, _) in self.shapes(&chosen)? {
            statements.extend(self.inserts(&columns, &chosen)?);
        }
        let before = self.count(&matches)?;
        self.connection.execute(&W::savepoint(TRIAL))?;
        let is_doubled = match self.connection.store_each(&statements) {
            // A trigger may have merged the two.
            Ok(_) => before == 0 || self.count(&matches)? > before,
            Err(Fault::Refused(refusal)) => !refusal.is_duplicate,
            Err(Fault::Failed(error)) => return Err(error),
        };
        self.connection.roll_back(&[W::roll_back_to(TRIAL), W::release_savepoint(TRIAL)])?;
        Ok(is_doubled)
    }

    /// The query that counts the rows with a staged key, in a table that has the key's columns.
    pub fn count_matches(&self, table: &TableName) -> String {
        let ((keys, _), table) = (self.staged_keys(), self.connection.table(table));
        format!("SELECT COUNT(*) FROM {table} t JOIN ({keys}) s ON {}", self.same_key())
    }

    /// Whether a row of `child` that is to stay refers to one that `delete_absent` would delete.
    pub fn has_dependents(&mut self, child: &TableName, key: &ForeignKey) -> Result<bool> {
        let ((keys, same), on) = (self.staged_keys(), self.refers("c", "t", key));
        let mut from = format!(
            "{} c JOIN {} t ON {on} LEFT JOIN ({keys}) s ON {same}",
            self.connection.table(child),
            self.table
        );
        if *child == self.load.name {
            let stays: Vec<String> = self.key.iter().map(|part| format!("c.{part} = k.{part}")).collect();
            from += &format!(
                " JOIN {} k ON {}",
                self.beside("_cdm_keys", &self.key.join(", "), &keys)?,
                stays.join(" AND ")
            );
        }
        let select = self.connection.any_row(&format!("{from} WHERE s.{} IS NULL", self.key[0]));
        Ok(self.connection.value(&select)?.is_some())
    }

    pub(super) fn refers(&self, child: &str, parent: &str, key: &ForeignKey) -> String {
        let quote = |name: &String| self.connection.quote(name);
        let tests = key
            .columns
            .iter()
            .map(|[own, other]| format!("{child}.{} = {parent}.{}", quote(own), quote(other)));
        tests.collect::<Vec<_>>().join(" AND ")
    }
}
