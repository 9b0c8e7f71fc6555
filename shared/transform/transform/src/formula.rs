//! Expressions over a record that earlier steps have changed.

use std::io::Write;
use std::sync::Arc;

use cdm_base::Result;
use cdm_expr::{Expression, Fields, Program, Scope};
use cdm_stage::Stdout;
use cdm_stream::{Column, Raw, Table, Type};

use crate::pending_names::{PendingName, never_seen};
use crate::{Context, Fault, Inputs, Planner, Slot, Work};

/// What `--functions` does.
pub fn print_functions() -> Result<()> {
    Ok(Stdout::for_data()?.write_all(cdm_expr::function_reference().as_bytes())?)
}

/// Fails the job if a program names a field that no record has. It would read as null in each.
pub struct Watch(Vec<(String, Arc<PendingName>)>);

impl Watch {
    pub fn new(context: &Context, table: &Table, program: &Program) -> Self {
        let pending = |name: &String| {
            let advice = format!("  for a field that may be absent, write row[{name:?}]");
            (name.clone(), context.pending_names.require(never_seen(name, table).with_detail(advice)))
        };
        Self(program.unsampled_names().iter().map(pending).collect())
    }

    #[inline]
    pub fn observe(&self, fields: &impl Fields) {
        self.0.iter().for_each(|(name, pending)| pending.note_lookup(fields.extra(name).is_some()));
    }
}

/// What `value` means in an expression.
#[derive(Debug, Clone, Copy)]
pub enum Subject {
    Nothing,
    Column(usize),
    /// A field that is not a column.
    Other,
}

/// An expression that is bound to the fields as a planner has them.
pub struct Formula {
    program: Program,
    pub inputs: Inputs,
    /// `None` for a [`Subject::Other`], which sees too few records to tell.
    watch: Option<Watch>,
    slots: Arc<[Slot]>,
    names: Arc<[String]>,
}

/// The planner's fields at one step. The formulas of that step share them, as a table may be very wide.
pub struct Snapshot {
    slots: Arc<[Slot]>,
    names: Arc<[String]>,
}

impl Snapshot {
    pub fn of(planner: &Planner<'_>) -> Self {
        Self { slots: planner.slots().into(), names: planner.table().names().map(Into::into).collect() }
    }

    pub fn bind(&self, planner: &Planner<'_>, expression: &Expression, subject: Subject) -> Result<Formula> {
        let mut widened;
        let (table, value) = match subject {
            Subject::Nothing => (planner.table(), None),
            Subject::Column(index) => (planner.table(), Some(index)),
            Subject::Other => {
                widened = planner.table().clone();
                widened.columns.push(Column { guessed: true, ..Column::new("", Type::Json) });
                (&widened, Some(self.slots.len()))
            }
        };
        let program = expression.bind(Scope { table, value, clock: &planner.context.clock })?;
        planner.note_reads(&program);
        let is_for_others = matches!(subject, Subject::Other);
        let watch = (!is_for_others).then(|| Watch::new(planner.context, table, &program));
        let inputs = planner.inputs_read(&program, expression.text());
        Ok(Formula { program, inputs, watch, slots: self.slots.clone(), names: self.names.clone() })
    }
}

impl Formula {
    /// The column that its results make.
    pub fn column(&self, name: &str) -> Column {
        self.program.column(name)
    }

    pub fn is_function_of(&self, column: usize) -> bool {
        self.program.is_function_of(column)
    }

    /// Appends the result. `other` is the value of a [`Subject::Other`].
    /// It appends nothing if the log has left out one of its inputs.
    #[inline]
    pub fn push_json(&self, work: &Work<'_>, other: Option<Raw<'_>>, out: &mut String) -> Result<(), Fault> {
        if work.lacks(&self.inputs) {
            return Ok(());
        }
        let fields = View { work, slots: &self.slots, other };
        self.watch.iter().for_each(|watch| watch.observe(&fields));
        self.program.push_json(&fields, out).map_err(|fault| {
            let reject = Fault::reject(fault.reason());
            match fault.column().filter(|&column| column < self.names.len()) {
                Some(column) => reject.in_field(&self.names[column], fields.column(column)),
                None => reject,
            }
        })
    }
}

struct View<'w, 'a> {
    work: &'w Work<'a>,
    slots: &'w [Slot],
    other: Option<Raw<'w>>,
}

impl Fields for View<'_, '_> {
    #[inline]
    fn column(&self, index: usize) -> Option<Raw<'_>> {
        self.slots.get(index).map_or(self.other, |&slot| self.work.get(slot))
    }

    fn extra(&self, name: &str) -> Option<Raw<'_>> {
        self.work.extras.iter().find(|(known, _)| known == name).map(|(_, json)| Raw::trusted(json))
    }
}
