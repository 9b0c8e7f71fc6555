//! A merge through a view finds only the rows that it shows, and would add the others a second time.

use cdm_base::{Result, fail};
use cdm_sql::Fault;

use super::{Inserter, Row};
use crate::api::Parameter;
use crate::catalog::number;
use crate::write::pass::Pass;

impl Inserter<'_> {
    /// Fails if the view may hide rows, and would take `row`, which was just added, once more.
    pub(super) fn check_view(&self, row: &Row<'_>, pass: &mut Pass<'_>) -> Result<()> {
        let (session, name) = (self.session, &self.plan.name);
        if !pass.sound_views.insert(name.clone()) {
            return Ok(());
        }
        let savepoint = session.product.savepoint();
        savepoint.map(|savepoint| session.execute(savepoint.set)).transpose()?;
        let is_doubled = match self.insert(&[row], &row.columns().collect::<Vec<_>>()) {
            // A trigger may have merged the two.
            Ok(()) => self.rows_with_key(row)? != Some(1),
            Err(Fault::Refused(_)) => false,
            Err(Fault::Failed(error)) => return Err(error),
        };
        match savepoint {
            Some(savepoint) => [savepoint.undo]
                .into_iter()
                .chain(savepoint.release)
                .try_for_each(|sql| session.execute(sql))?,
            None => pass.is_spoiled = true,
        }
        if is_doubled && !self.shows_all_rows()? {
            fail!(
                "the view may hide rows that have the stream's keys, and no unique index keeps them from being \
                 doubled; write to its table, or give --visible-only to match only the rows that it shows"
            );
        }
        Ok(())
    }

    fn rows_with_key(&self, row: &Row<'_>) -> Result<Option<i64>> {
        let parameters: Vec<Parameter> = self.plan.key.iter().map(|&at| self.parameter(&[row], at)).collect();
        let select = format!("SELECT COUNT(*) FROM {} WHERE {}", self.table, self.has_the_key());
        let rows = self.session.texts(self.session.start(&select, &parameters)?)?;
        Ok(rows.first().and_then(|row| number(row, 0)))
    }

    /// False if that cannot be told.
    fn shows_all_rows(&self) -> Result<bool> {
        let session = self.session;
        let [table] = &session.base_tables(&self.plan.name)?[..] else { return Ok(false) };
        let both = format!(
            "SELECT COUNT(*) FROM {} UNION SELECT COUNT(*) FROM {}",
            self.table,
            session.table(table)
        );
        match session.counts(&both) {
            Err(error) if error.is_temporary() => Err(error),
            counts => Ok(counts.is_ok_and(|counts| counts.len() == 1)),
        }
    }
}
