//! The test on records.

use std::sync::Arc;

use cdm_base::Result;
use cdm_expr::{Expression, Program, Scope};
use cdm_stream::{Batch, Change, Emitter, Record, Table};
use cdm_transform::changes::{After, carry};
use cdm_transform::{Context, Counts, Exposure, Records, Step, Watch};

use crate::changes::Tested;
use crate::dropped::Dropped;
use crate::limit::Limit;

pub fn flow(
    context: &Context,
    expression: Option<Arc<Expression>>,
    invert: bool,
    limit: Arc<Limit>,
    dropped: Option<Arc<Dropped>>,
) -> Records {
    let own = context.clone();
    Records::new(context, false, move |table, _| {
        let bind = |expression: &Expression| {
            expression.bind_condition(Scope { table, value: None, clock: &own.clock })
        };
        let condition = expression.as_deref().map(bind).transpose()?;
        if let Some(program) = &condition {
            own.expose(table, Exposure::of_test(table, program));
        }
        let condition = condition.map(|program| (Watch::new(&own, table, &program), program));
        Ok(Arc::new(Sieve {
            table: table.clone(),
            condition,
            invert,
            limit: limit.clone(),
            dropped: dropped.clone(),
        }))
    })
}

pub struct Sieve {
    table: Arc<Table>,
    condition: Option<(Watch, Program)>,
    invert: bool,
    limit: Arc<Limit>,
    dropped: Option<Arc<Dropped>>,
}

impl Sieve {
    /// The positions of the columns that the condition may read.
    pub fn columns_read(&self) -> Vec<usize> {
        let Some((_, program)) = &self.condition else { return Vec::new() };
        program.columns_read().unwrap_or_else(|| (0..self.table.columns.len()).collect())
    }

    /// Empty if each record must be seen anyway.
    fn sure_truths(&self, batch: &Batch) -> Vec<Option<bool>> {
        match &self.condition {
            Some((_, program)) if self.dropped.is_none() && program.unsampled_names().is_empty() => {
                program.sure_truths(batch)
            }
            _ => Vec::new(),
        }
    }

    #[inline(always)]
    pub fn judge(&self, record: Record<'_>) -> After {
        let verdict = self.condition.as_ref().map_or(Ok(true), |(watch, program)| {
            watch.observe(&record);
            program.test(&record)
        });
        match verdict {
            Ok(passes) if passes == self.invert => After::Filtered,
            Ok(_) => After::Kept,
            Err(fault) => After::Rejected(Box::new(match fault.column() {
                Some(column) => record.reject_column(column, fault.reason()),
                None => record.reject(fault.reason()),
            })),
        }
    }
}

#[inline(always)]
fn copy_chosen(batch: &Batch, chosen: &mut Vec<usize>, out: &mut Emitter<'_>) -> Result<()> {
    for &index in &*chosen {
        out.copy(batch.record(index))?;
    }
    chosen.clear();
    Ok(())
}

impl Step for Sieve {
    fn table(&self) -> &Arc<Table> {
        &self.table
    }

    fn apply(&self, batch: &Batch, out: &mut Emitter<'_>) -> Result<u64> {
        let (room, mut kept, mut filtered) = (self.limit.room(), 0, 0);
        let (truths, mut chosen) = (self.sure_truths(batch), Vec::with_capacity(batch.len()));
        for index in 0..batch.len() {
            if kept == room {
                self.limit.cut();
                filtered += if self.limit.reads_on { (batch.len() - index) as u64 } else { 0 };
                if let Some(dropped) = self.dropped.as_ref().filter(|_| self.limit.reads_on) {
                    batch.records().skip(index).try_for_each(|record| dropped.add(record))?;
                }
                break;
            }
            if let Some(&Some(passes)) = truths.get(index) {
                // No branch depends on the verdict, which no processor could predict.
                let is_kept = passes != self.invert;
                chosen.push(index);
                chosen.truncate(chosen.len() - usize::from(!is_kept));
                (kept, filtered) = (kept + u64::from(is_kept), filtered + u64::from(!is_kept));
                continue;
            }
            copy_chosen(batch, &mut chosen, out)?;
            let record = batch.record(index);
            match self.judge(record) {
                After::Filtered => {
                    filtered += 1;
                    if let Some(dropped) = &self.dropped {
                        dropped.add(record)?;
                    }
                }
                After::Kept => {
                    kept += 1;
                    out.copy(record)?;
                }
                After::Rejected(reject) => out.reject(*reject)?,
            }
        }
        copy_chosen(batch, &mut chosen, out)?;
        self.limit.spend(kept);
        Ok(filtered)
    }

    fn carry(&self, change: &Change, batch: &Batch, out: &mut Emitter<'_>) -> Result<Counts> {
        let Some(first) = batch.records().next() else { return Ok(Counts::default()) };
        carry(&mut Tested::new(self, first), change, batch, out)
    }
}
