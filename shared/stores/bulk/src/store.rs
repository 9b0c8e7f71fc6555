//! What a store gives the sink.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use cdm_base::{Error, Mode, Result, usage};
use cdm_claim::{Lease, LeaseStore};
use cdm_rows::{Preview, TableName, Target, WriteOptions};
use cdm_stream::{Record, Reject, Table};

use crate::{ChangeWriter, Generation, Loader};

pub trait Encoder {
    /// Appends the record to an empty buffer, in the form that the store's [`crate::RowWriter`] takes.
    fn encode(&mut self, record: Record<'_>, out: &mut Vec<u8>) -> Result<(), Box<Reject>>;
}

/// `table` is always what [`BulkStore::table_name`] gave.
pub trait BulkStore {
    type Encoder: Encoder;
    type Leases: LeaseStore;

    /// Whether readers see a table's swap all at once. If not, the table is marked while it goes on.
    const SWAP_IS_ATOMIC: bool;

    /// Whether a key is stored as its bare text, whatever JSON type it had.
    const KEYS_ARE_TEXT: bool;

    /// Whether a table that has no rows cannot be told from a missing one.
    const TABLES_ARE_ONLY_ROWS: bool = false;

    /// Whether the store only overwrites, so that a taken key is found by a call before the write. No other
    /// run that does the same may come between the two.
    const LOOKS_KEYS_UP: bool = false;

    /// What an account needs in order to take a claim, to follow "it needs".
    const CLAIM_NEEDS: &'static str;

    /// The store's one spelling of a name. It makes no call, and may change as time passes.
    fn table_name(&self, name: &TableName) -> Result<String>;

    /// Where the claim on a table lives, and its name there.
    fn leases(&mut self, table: &str) -> (Self::Leases, String);

    /// Whether the server refused for lack of a privilege.
    fn is_denial(error: &Error) -> bool;

    /// Fails if rows must not be added by an account that is denied the claim.
    fn check_unclaimed(&self, _table: &str) -> Result<()> {
        Ok(())
    }

    fn generation(&mut self, table: &str) -> Result<Generation>;

    /// Called only where the swap is not atomic, and only under the claim.
    fn set_generation(&mut self, _table: &str, _generation: &Generation) -> Result<()> {
        Ok(())
    }

    /// See [`cdm_rows::RowSink::exists`].
    fn exists(&mut self, table: &str) -> Result<bool>;

    /// It may stop counting at `enough`. A missing table has none.
    fn count_rows(&mut self, table: &str, enough: u64) -> Result<u64>;

    /// See [`cdm_rows::RowSink::columns`].
    fn columns(&mut self, _table: &str, _target: &Target) -> Result<Option<Table>> {
        Ok(None)
    }

    /// What `open` and `swap` would do. It changes nothing.
    fn plan(&mut self, table: &str, target: &Target) -> Result<Preview>;

    /// Makes the table, or for a replace its staging, unless an earlier call did. Before that it removes
    /// what dead runs staged. `None` is for a stream that knows no fields, and so has no records.
    fn open(&mut self, table: &str, target: &Target) -> Result<Option<(Loader, Self::Encoder)>>;

    /// For a store whose capabilities say that it applies changes. The table exists.
    fn open_changes(&mut self, table: &str, _target: &Target) -> Result<Box<dyn ChangeWriter>> {
        usage!("changes cannot be applied to {table}")
    }

    /// Every row has been answered for. Does all that can fail short of a swap.
    fn finish(&mut self, _written: u64) -> Result<()> {
        Ok(())
    }

    /// Puts all that is staged in its place, and calls [`Commit::step`] before each change.
    fn swap(&mut self, commit: &Commit<'_>) -> Result<()>;

    /// Removes what is still staged, as far as it can.
    fn discard(&mut self) {}
}

/// Tells a commit that changed nothing from one that may have.
pub struct Commit<'a> {
    leases: &'a BTreeMap<String, Lease>,
    steps: AtomicUsize,
}

impl<'a> Commit<'a> {
    pub(crate) fn new(leases: &'a BTreeMap<String, Lease>) -> Self {
        Self { leases, steps: AtomicUsize::new(0) }
    }

    /// Fails if another run may have the table by now. Otherwise the change counts as made.
    pub fn step(&self, table: &str) -> Result<()> {
        if let Some(lease) = self.leases.get(table) {
            lease.check()?;
        }
        self.steps.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    /// The same, for one change to all the tables.
    pub fn step_for_all(&self) -> Result<()> {
        self.leases.values().try_for_each(Lease::check)?;
        self.steps.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    /// The server has said that it did not make the change of the last step.
    pub fn step_was_refused(&self) {
        self.steps.fetch_sub(1, Ordering::Relaxed);
    }

    pub(crate) fn holds_all(&self) -> bool {
        self.leases.values().all(|lease| lease.check().is_ok())
    }

    pub(crate) fn steps(&self) -> usize {
        self.steps.load(Ordering::Relaxed)
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.steps() > 0
    }
}

/// Whether the rows are staged, to take the place of all that the table holds.
pub fn replaces(target: &Target, options: &WriteOptions) -> bool {
    target.mode == Mode::Replace || options.recreate
}
