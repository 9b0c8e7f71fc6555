//! Looks at the targets before their first row: what they hide, and what the user's SQL means on them.

use cdm_base::{Context, Mode, Result, fail};
use cdm_rows::{TableName, Target};
use cdm_stream::{Column, Table};

use super::pool::Via;
use super::{ServerSink, seen};
use crate::{Writer, ahead};

/// `--replace-where` as it was typed, and the tables so far that it applies to.
#[derive(Debug, Default)]
pub struct Condition {
    pub typed: Option<String>,
    pub tables: Vec<TableName>,
    /// Those of the tables that the write creates.
    pub fields: Vec<Column>,
}

impl<W: Writer> ServerSink<W> {
    pub(super) fn respell_statements(&mut self) -> Result<()> {
        for sql in self.options.pre_sql.iter_mut().chain(&mut self.options.post_sql) {
            *sql = self.pool.get(Via::Main)?.respell(sql, &[], &[])?;
        }
        Ok(())
    }

    pub(super) fn look_at(&mut self, targets: &[Target]) -> Result<()> {
        let mut seen_whole = Vec::new();
        for target in targets {
            let place = self.place(&target.name)?;
            let exists = place.version.is_some();
            if exists && !self.options.recreate {
                let reads = (target.mode != Mode::Append).then_some(&"SELECT");
                let needed = reads.into_iter().chain(target.events());
                let lacking: Vec<&str> =
                    needed.copied().filter(|word| place.lacks.iter().any(|lack| lack == word)).collect();
                if !lacking.is_empty() {
                    let table = self.pool.get(Via::Main)?.table(&place.name);
                    fail!(
                        "permission denied: --mode {} needs GRANT {} ON {table}",
                        target.mode,
                        lacking.join(", ")
                    );
                }
            }
            for name in place.bases.iter().chain([&place.name]).filter(|_| exists && !self.options.recreate) {
                self.pool.get(Self::CATALOG)?.check_triggers(name, target.events())?;
            }
            // A skip that meets a hidden row is refused by the unique index.
            let needs_all_rows = match target.mode {
                Mode::Replace | Mode::Upsert | Mode::Sync => !self.options.recreate,
                Mode::Fail => true,
                Mode::Append | Mode::Skip => false,
            };
            if exists && needs_all_rows && !self.options.visible_only {
                seen_whole.push(place.name.clone());
            }
            if exists {
                self.condition.tables.push(place.name);
            } else if self.condition.typed.is_some() {
                self.condition.fields.extend_from_slice(&target.table.columns);
            }
        }
        ahead::for_each(self.pool.get(Via::Main)?, &seen_whole, |main, name| {
            main.check_sees_all(name).with_context(|| format!("table {name}"))
        })?;
        if let Condition { typed: Some(typed), tables, fields } = &self.condition {
            let respelled = self.pool.get(Via::Main)?.respell(typed, tables, fields);
            self.options.replace_where = Some(respelled.context("--replace-where")?);
        }
        Ok(())
    }

    pub(super) fn existing_columns(&mut self, target: &Target) -> Result<Option<Table>> {
        self.begin_with_pre_sql()?;
        let name = self.place(&target.name)?.name;
        if let Some(&index) = self.known.get(&name) {
            return Ok(Some(self.loads[index].view()));
        }
        if self.options.recreate {
            return Ok(None);
        }
        if let Some(seen) = self.seen.get(&name) {
            return Ok(seen.columns.clone());
        }
        Ok(self.pool.get(Self::CATALOG)?.inspect(&name)?.map(|existing| seen::columns(&name, &existing)))
    }
}
