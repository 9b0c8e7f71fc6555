//! Writing rows.

use std::sync::Arc;
use std::time::Duration;

use cdm_base::{Mode, Result};
use cdm_stream::{Batch, Begin, Reject, SchemaLine, Table};

use crate::apply::Applier;
use crate::{TableName, Triggers};

/// Takes a row that the store cannot hold. Its error means that the job is over.
pub type Rejects<'a> = dyn FnMut(Reject) -> Result<()> + 'a;

/// Calls come as (`announce`, `claim`, `check`*, (`start_table`, `write`*)*)*, `finish`, `commit`; a dry run has
/// `plan` in place of all from `start_table` on.
/// Dropping a sink that has not committed undoes as much as the store can.
pub trait RowSink {
    /// One spelling for all the names that the store takes for this table, as by folding their case.
    fn stored_name(&mut self, name: &TableName) -> Result<TableName> {
        Ok(name.clone())
    }

    /// Tells where tables of the stream go, as early as that is known, and again at the start of each.
    fn announce(&mut self, _targets: &[Target]) -> Result<()> {
        Ok(())
    }

    /// Waits for this run's turn at tables that it has not asked about yet. A stream that announces
    /// its tables gives them all in one call, some perhaps with no columns. Not called in a dry run.
    fn claim(&mut self, _targets: &[Target]) -> Result<()> {
        Ok(())
    }

    /// The names of the triggers that the write would fire. Asked after `claim`, unless they are to
    /// run in any case. Fails if they are to be skipped and cannot be.
    fn triggers(&mut self, _target: &Target) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Fails where `start_table` would, and changes nothing. Called for each announced table whose
    /// columns are known, before the first row of any.
    fn check(&mut self, target: &Target) -> Result<()> {
        self.plan(target).map(drop)
    }

    /// The columns and key that the target's rows will go to, where their types are not the fields'
    /// own. Under `--zone` it is asked before each `start_table`, and times are converted to suit.
    fn columns(&mut self, _target: &Target) -> Result<Option<Table>> {
        Ok(None)
    }

    /// The columns of each index that lets no two of a table's rows be equal in them.
    fn unique_keys(&mut self, _name: &TableName) -> Result<Vec<Vec<String>>> {
        Ok(Vec::new())
    }

    /// Those of them that a foreign key refers to, where that keeps the table from being emptied. A sync by such a
    /// key replaces the rows that have a null in it.
    fn referenced_keys(&mut self, _name: &TableName) -> Result<Vec<Vec<String>>> {
        Ok(Vec::new())
    }

    /// Asked before the table's first `start_table`.
    fn exists(&mut self, name: &TableName) -> Result<bool>;

    /// Whether the table exists and has rows that a replace would delete, which under
    /// `replace_where` are those that match. Asked before the table's first `start_table`.
    fn has_rows(&mut self, name: &TableName) -> Result<bool>;

    /// What `start_table` would do. It changes nothing, and fails where `start_table` would.
    fn plan(&mut self, target: &Target) -> Result<Preview>;

    /// In a dry run, after the last `plan`: the statements that follow the rows.
    fn plan_closing(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Makes `target` the table that `write` goes to. A name may come again, perhaps with other
    /// fields: the table is then neither created, emptied nor checked for rows a second time.
    /// The caller has already refused a table with rows under [`Mode::Fail`].
    fn start_table(&mut self, target: &Target) -> Result<()>;

    /// Every record ends as written, skipped or rejected, now or by the end of `finish`.
    fn write(&mut self, batch: &Batch, rejects: &mut Rejects<'_>) -> Result<()>;

    /// The input has paused. A store whose rows are visible as written sends what it holds back.
    fn pause(&mut self, _rejects: &mut Rejects<'_>) -> Result<()> {
        Ok(())
    }

    /// The stream was whole. Does all that can still reject a row, and returns the totals of all
    /// tables. The job may yet fail, so whatever cannot be undone waits for `commit`.
    fn finish(&mut self, rejects: &mut Rejects<'_>) -> Result<Counts>;

    /// After `finish`: the `stored_name` of each table in which a replace found rows, from a store whose turn can come
    /// later than `has_rows`.
    fn found_rows(&self) -> Vec<TableName> {
        Vec::new()
    }

    /// After `finish`: what the store has counted of its work on a table.
    fn changed(&self, _name: &TableName) -> Changed {
        Changed::default()
    }

    /// After `finish`: the partitions that the commit replaces in a table, if not the whole of it.
    fn replaced_partitions(&self, _name: &TableName) -> Option<Vec<String>> {
        None
    }

    /// Fails with `Kind::AfterCommit` if part was committed or the outcome is unknown.
    fn commit(&mut self) -> Result<()>;

    /// After the commit, or at the end of a dry run: what the user should know of the result.
    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    /// After a failure: undoes what it can, and names what stays other than the rows of `irrevocable`.
    fn undo(&mut self) -> Option<String> {
        None
    }

    /// Whether the table was filled by the copy with which `job` began to follow a log.
    fn is_copy_of(&mut self, _job: &str, _name: &TableName) -> Result<bool> {
        Ok(false)
    }

    /// Between `finish` and `commit`: the tables that were written are now copies of `job`, with no change applied.
    fn note_copies(&mut self, _job: &str) -> Result<()> {
        Ok(())
    }

    /// In place of any other call. `None` if the store cannot apply changes.
    fn into_applier(self: Box<Self>, _job: &str) -> Result<Option<Box<dyn Applier>>> {
        Ok(None)
    }

    /// How many rows would stay in the store if the sink were dropped now.
    fn irrevocable(&self) -> u64 {
        0
    }
}

/// What holds for all tables of one write, with macros expanded.
#[derive(Debug, Clone, Default)]
pub struct WriteOptions {
    /// Without it, a write fails that would replace, update or count only the rows that a policy shows.
    pub visible_only: bool,
    pub no_create: bool,
    /// Drop and create each table, at the commit where the store allows.
    pub recreate: bool,
    pub by_position: bool,
    pub add_columns: bool,
    pub with_schema: bool,
    pub leave_out: Vec<String>,
    /// What the source has said of its tables, whether or not it is to be carried.
    pub schema: Option<SchemaLine>,
    /// No table will come that the first `announce` lacks.
    pub tables_are_known: bool,
    /// An upsert gives the columns that have no field their defaults.
    pub reset_others: bool,
    /// Only with [`Mode::Replace`].
    pub replace_where: Option<String>,
    pub triggers: Option<Triggers>,
    /// Run once before the first table, inside the transaction.
    pub pre_sql: Vec<String>,
    /// Run once after the last row, inside the transaction.
    pub post_sql: Vec<String>,
    /// `None` leaves it to the store.
    pub parallel: Option<usize>,
    /// How long to wait for a claim that another run holds.
    pub wait: Duration,
    /// The stream's first line, which says what was selected from the source.
    pub begin: Begin,
    /// The stream is one shard of several, whose writers run side by side.
    pub is_shard: bool,
    /// Only `has_rows` and `plan` will be called, and opening must change nothing.
    pub dry_run: bool,
    /// The first reject ends the job and no file saves it, so a reject may come without its record.
    pub first_reject_is_final: bool,
}

/// Where one table of the stream goes.
#[derive(Debug, Clone)]
pub struct Target {
    pub name: TableName,
    /// The fields of the records that follow.
    pub table: Arc<Table>,
    pub mode: Mode,
    /// Positions in `table`, from `--key` or else the stream. If it is empty a store uses the key
    /// that the table has, and fails if the mode needs one and there is none.
    pub key: Vec<usize>,
    /// The key is from `--key`, so it outranks the one that an existing table has.
    pub key_is_given: bool,
    /// The rows were read by `--cursor`, so those that earlier runs delivered do not come again.
    pub is_increment: bool,
}

impl Target {
    /// The kinds of SQL statement that change the table in this mode.
    pub fn events(&self) -> &'static [&'static str] {
        match self.mode {
            Mode::Append | Mode::Skip | Mode::Fail => &["INSERT"],
            Mode::Upsert => &["INSERT", "UPDATE"],
            Mode::Sync => &["INSERT", "UPDATE", "DELETE"],
            Mode::Replace => &["INSERT", "DELETE"],
        }
    }

    /// Whether the records are whole rows from a store like this one, under their own key.
    /// What a record lacks is then gone at the source.
    pub fn has_whole_rows_of(&self, store: &str) -> bool {
        let key = self.key.iter().map(|&part| &self.table.columns[part].name);
        self.table.whole && self.table.is_from(store) && key.eq(&self.table.key)
    }

    pub fn needs_key(&self) -> bool {
        matches!(self.mode, Mode::Upsert | Mode::Sync | Mode::Skip)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub written: u64,
    pub skipped: u64,
}

/// Rows of one table. `None` is what the store has not counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Changed {
    /// Those added, and those that got other values.
    pub merged: Option<[u64; 2]>,
    pub deleted: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Preview {
    /// The DDL and deletes, or the store's equivalent, without a closing semicolon.
    pub statements: Vec<String>,
    /// A field's name, and which of its values the target would reject or hold differently.
    pub lossy: Vec<(String, String)>,
}
