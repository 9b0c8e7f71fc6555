//! Finds rows that have come below the floor, in a store that cannot say who is still writing.

use cdm_base::units::count;
use cdm_base::{Result, fail};
use cdm_rows::{CursorBound, RowSource, Selection};
use cdm_stage::messages;
use cdm_stream::Table;

use super::position::Position;
use super::saved::Passed;
use super::{Cursor, Pass, digest};

impl Cursor {
    /// After the last pass: whether the rows below the floor must be read after all, within [`Self::bound`].
    pub fn has_late_rows(
        &mut self,
        store: &mut dyn RowSource,
        selection: &Selection,
        table: &Table,
    ) -> Result<bool> {
        let bound = |from: Option<&Position>| {
            Some(CursorBound { column: self.column, from: from?.to_json(&self.kind)? })
        };
        let floor = bound(self.placed.floor.as_ref()).filter(|_| self.placed.floor > self.start);
        let (Some(floor), None) = (floor, &self.passed) else { return Ok(false) };
        let earlier = self.earlier_passed.as_ref();
        let bounds = Vec::from_iter([floor].into_iter().chain(bound(earlier.map(|(floor, _)| floor))));
        let wanted = Selection { cursor: bound(self.start.as_ref()), ..selection.clone() };
        let Some((counted, counts)) = store.count_below(&wanted, table, &bounds)? else { return Ok(false) };
        let passed = Passed { selection: digest(&counted), rows: counts[0] };
        let late = match (earlier, counts.get(1)) {
            (Some((_, then)), Some(now)) if then.selection == passed.selection => {
                now.saturating_sub(then.rows)
            }
            _ => 0,
        };
        self.passed = Some(passed);
        if late == 0 {
            return Ok(false);
        }
        let what =
            format!("{} came after the cursor {:?} had passed that place", count(late, "row"), self.name);
        if self.appends {
            fail!(
                "{what}, and the target would get the others there twice; remove the state file, and load everything \
                 into an empty target, with a --cursor-lookback that reaches such rows"
            );
        }
        messages::warn(format_args!("{}: {what}, so the earlier rows are delivered again", self.table));
        self.pass = Pass::Refilled;
        Ok(true)
    }
}
