//! Indexes that another connection builds ahead of their turn, on a stand-in for their table.
//!
//! In its turn such an index is only renamed, so names go to those who would have had them.

use cdm_rows::TableName;

use super::Migration;
use crate::{Definer, IndexKind, NewIndex, NewTable, Work};

/// Whether it means the same to a connection that cannot see the migration's functions and operators.
pub(super) fn is_self_contained(index: &NewIndex) -> bool {
    index.filter.is_none()
        && index.parts.iter().all(|part| part.is_column)
        && !(index.is_constraint && index.kind == IndexKind::Other)
}

fn scratch_name(stand_in: &TableName, step: usize) -> String {
    format!("{}_{step}", stand_in.name)
}

fn statements(server: &dyn Definer, work: &Work) -> Vec<String> {
    match work {
        Work::Statements(statements) => statements.clone(),
        Work::Alter { table, clause } => server.alter(table, &[clause]),
        Work::Guard { .. } => Vec::new(),
    }
}

impl Migration {
    pub fn can_index_early(&self, table: &TableName) -> bool {
        self.early.contains_key(table)
    }

    /// The home, and the statements for each index.
    pub fn early_indexes(
        &self,
        server: &dyn Definer,
        table: &TableName,
        stand_in: &TableName,
    ) -> (Option<String>, Vec<Vec<String>>) {
        let on = NewTable { name: stand_in.clone(), built_as: stand_in.clone(), ..NewTable::default() };
        let build = |(step, index): &(usize, NewIndex)| {
            let work =
                server.add_index(&on, &NewIndex { name: scratch_name(stand_in, *step), ..index.clone() })?;
            Some(statements(server, &work))
        };
        (self.runner.home.clone(), self.early.get(table).into_iter().flatten().filter_map(build).collect())
    }

    /// Notes that the table has got these of them from its stand-in.
    pub fn adopt_indexes(
        &mut self,
        server: &dyn Definer,
        table: &TableName,
        stand_in: &TableName,
        built: &[String],
    ) {
        for (at, index) in self.early.remove(table).unwrap_or_default() {
            let name = scratch_name(stand_in, at);
            let Some([rename, drop]) =
                server.adopt_index(table, &index, &name).filter(|_| built.contains(&name))
            else {
                continue;
            };
            let step = &mut self.steps[at];
            let anew =
                |work: &Work| Work::Statements([vec![drop.clone()], statements(server, work)].concat());
            step.if_taken = [&step.work].into_iter().chain(&step.if_taken).map(anew).collect();
            step.work = Work::Statements(vec![rename]);
        }
    }
}
