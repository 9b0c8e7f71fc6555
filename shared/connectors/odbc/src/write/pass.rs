//! What one pass over the spool leaves for the next.
//!
//! With savepoints, a refused array is halved until its bad rows stand alone. Without them nothing is known of
//! a transaction after an error, so the load starts again: with that array row by row, and
//! after each bad row without it. Only a pass that met no error is committed.

use std::collections::HashSet;

use cdm_base::Result;
use cdm_rows::TableName;
use cdm_stream::Reject;

use crate::worker::Report;

/// A set of rows, by their numbers in the spool.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct RowSet(Vec<u64>);

impl RowSet {
    pub fn insert(&mut self, number: u64) {
        let word = (number / 64) as usize;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (number % 64);
    }

    pub fn contains(&self, number: u64) -> bool {
        self.0.get((number / 64) as usize).is_some_and(|word| word & (1 << (number % 64)) != 0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub struct Pass<'r> {
    report: &'r Report<'r, Reject>,
    /// Reported once, and passed over from then on.
    pub rejected: RowSet,
    /// Found to be stored differently after they were written. The next pass rejects them.
    pub changed: RowSet,
    /// Refused, perhaps for want of a parent that comes later.
    pub deferred: RowSet,
    /// Their keys, where rows go by key. A later row with one of these must wait as well.
    pub deferred_keys: HashSet<u64>,
    /// No parent is still to come.
    pub is_last_chance: bool,
    /// The rows of the arrays that were refused.
    pub suspects: RowSet,
    /// The views that are known to double no row.
    pub sound_views: HashSet<TableName>,
    /// A table has some key in two spellings, so it matters how many it had before.
    pub counts_spellings: bool,
    /// The transaction must be made again.
    pub is_spoiled: bool,
}

impl<'r> Pass<'r> {
    pub fn new(report: &'r Report<'r, Reject>) -> Self {
        Self {
            report,
            rejected: RowSet::default(),
            changed: RowSet::default(),
            deferred: RowSet::default(),
            deferred_keys: HashSet::new(),
            is_last_chance: false,
            suspects: RowSet::default(),
            sound_views: HashSet::new(),
            counts_spellings: false,
            is_spoiled: false,
        }
    }

    pub fn reject(&mut self, number: u64, reject: Reject) -> Result<()> {
        self.rejected.insert(number);
        (self.report)(reject)
    }

    pub fn restart(&mut self) {
        (self.is_spoiled, self.is_last_chance) = (false, false);
        self.take_deferred();
    }

    pub fn take_deferred(&mut self) -> RowSet {
        self.deferred_keys.clear();
        std::mem::take(&mut self.deferred)
    }
}
