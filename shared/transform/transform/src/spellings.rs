//! The records of an open table may spell one field in several ways, and each of those may be a column.
//!
//! A step that names `ssn` also takes `SSN` from a record that has no `ssn`. In one that has both, they are two fields.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cdm_base::names;
use cdm_stream::{Column, Table};

use crate::{Conversion, Slot};

/// Whether some step names a column exactly, by that name and by whether the step hides it.
#[derive(Default)]
pub(crate) struct Spellings(HashMap<(String, bool), Arc<AtomicBool>>);

/// A column whose name differs from a named one only in letter case or outer spaces.
pub(crate) struct Other {
    pub index: usize,
    named: Slot,
    /// An earlier or a later step deals with it, and it must not be hashed twice.
    has_own_step: Arc<AtomicBool>,
}

impl Spellings {
    /// Notes that a step names the columns at `named`, and gives their other spellings.
    pub fn others(&mut self, table: &Table, slots: &[Slot], named: &[usize], hides: bool) -> Vec<Other> {
        if !table.open || named.is_empty() {
            return Vec::new();
        }
        let mut has_own_step = |name: &str| self.0.entry((name.into(), hides)).or_default().clone();
        let (mut wanted, is_named) = (HashMap::new(), HashSet::<&usize>::from_iter(named));
        for &index in named {
            let name = &table.columns[index].name;
            has_own_step(name).store(true, Ordering::Relaxed);
            wanted.insert(names::fold(name), slots[index]);
        }
        let mut others = Vec::new();
        for (index, name) in table.names().enumerate() {
            if let Some(&slot) = wanted.get(&names::fold(name)).filter(|_| !is_named.contains(&index)) {
                others.push(Other { index, named: slot, has_own_step: has_own_step(name) });
            }
        }
        others
    }
}

impl Other {
    /// Confines a conversion of this `column` to the records that lack the named one.
    pub fn confine(self, mut conversion: Conversion, column: &Column) -> Conversion {
        let convert = conversion.convert;
        conversion.column = Column { guessed: true, native: None, ..column.clone() };
        conversion.convert = Box::new(move |work, value, out| {
            if work.get(self.named).is_none() && !self.has_own_step.load(Ordering::Relaxed) {
                return convert(work, value, out);
            }
            out.push_str(value.json());
            Ok(())
        });
        conversion.remembered(false)
    }
}
