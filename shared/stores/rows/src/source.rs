//! Reading rows.

use std::collections::HashSet;
use std::sync::Arc;

use cdm_base::{Result, fail, names};
use cdm_clock::Clock;
use cdm_stream::{Column, Emitter, SchemaLine, Shard, Table};
use chrono::{DateTime, FixedOffset};

use crate::ranges::Cut;
use crate::{TableName, Writers};

/// One connection's view of a store. Where it can, it reads every table from one snapshot.
pub trait RowSource: Send {
    /// The tables that a pattern can match, without views and the store's own tables. `schema` is
    /// `None` for the default schema alone, whose tables then have no schema in their names;
    /// otherwise it is a pattern that the caller applies, and every schema's tables may be returned.
    fn list(&mut self, schema: Option<&str>) -> Result<Vec<Listed>>;

    /// The schema that a name without one is looked for in first, where schemas exist.
    fn default_schema(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Fails if `list`, for the same `schema`, may have left out tables that are hidden from this account.
    fn check_listing(&mut self, _schema: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Whether this account may read any of a listed table. Asked only under `--visible-only`.
    fn may_read(&mut self, _name: &TableName) -> Result<bool> {
        Ok(true)
    }

    /// Names the tables that `--exclude-table` took out, whose rows must not come through another table.
    fn exclude(&mut self, _names: &[TableName]) {}

    /// The columns and key of what is selected. The caller then sets the name that the stream uses.
    /// It is called for every selection before the first is read, and without its `cursor`.
    fn describe(&mut self, selection: &Selection) -> Result<Table>;

    /// What these tables have besides their columns, from a store that has any such thing. Asked after
    /// all were described, and never for a query.
    fn schema(&mut self, _scope: &Scope<'_>) -> Result<Option<SchemaLine>> {
        Ok(None)
    }

    /// Emits the rows, with the columns of `table` in order. The caller has already given `out` the
    /// table and the source, and flushes it afterwards. Rows are numbered from 1.
    fn read(&mut self, selection: &Selection, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()>;

    /// The next `rows` or so of a table, from the key `from` on, or from its start if that is empty.
    /// `None` if it cannot be read in ranges.
    fn key_range(
        &mut self,
        _selection: &Selection,
        _from: &[String],
        _rows: u64,
    ) -> Result<Option<KeyRange>> {
        Ok(None)
    }

    /// Divides the rows of a table among `count` shards, so that each reads only its own and none is empty.
    /// `None` leaves it to a hash. With `is_kept`, it is for a state file, and so must not hold a sample of the rows' values.
    fn cut(&mut self, _selection: &Selection, _count: u32, _is_kept: bool) -> Result<Option<Cut>> {
        Ok(None)
    }

    /// A shard's [`Selection::range`], which takes the place of its [`Selection::shard`].
    fn range_of(&mut self, _selection: &Selection, _cut: &Cut, _shard: Shard) -> Result<Option<String>> {
        fail!("this store cannot be read in ranges")
    }

    /// For [`Selection::range`]: the rows that have one of these keys, or one that the store takes for the same.
    /// Unless `below` is empty, only those before the range that begins there. `None` if it cannot choose so.
    fn among_keys(
        &mut self,
        _: &Selection,
        _keys: &[Vec<String>],
        _below: &[String],
    ) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether a [`CursorBound`] on this column selects as it promises. Otherwise every run reads all rows.
    fn can_bound(&self, _column: &Column) -> bool {
        true
    }

    /// For a described table in which some keys are spelled apart from others that look alike: a digest of which.
    fn key_spelling(&self, _selection: &Selection) -> Option<String> {
        None
    }

    /// This and the next two are asked for a cursor, before the first read.
    fn writers(&mut self) -> Result<Writers> {
        Ok(Writers::Unknown)
    }

    /// The greatest value of a column among the selected rows, as JSON. A store that never lists its writers need not say.
    fn greatest(&mut self, _selection: &Selection, _table: &Table, _column: usize) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether it can see that an open transaction has written a selected row whose value is below `below`.
    fn has_uncommitted(&mut self, _: &Selection, _: &Table, _column: usize, _below: &str) -> Result<bool> {
        Ok(false)
    }

    /// For a store that cannot list its writers: how many selected rows each of these bounds leaves out. The text
    /// is the same for two calls only if they select the same rows. Asked after the read.
    fn count_below(
        &mut self,
        _: &Selection,
        _: &Table,
        _: &[CursorBound],
    ) -> Result<Option<(String, Vec<u64>)>> {
        Ok(None)
    }

    /// The store's log, if `--changes` can follow it.
    fn changes(&mut self) -> Option<&mut dyn crate::changes::ChangeLog> {
        None
    }

    /// Roughly how many rows there are, if that is cheap to learn.
    fn estimate(&mut self, _selection: &Selection) -> Option<u64> {
        None
    }
}

/// Consecutive ranges hold each row once, and only the store compares their bounds.
#[derive(Debug, Clone)]
pub struct KeyRange {
    /// For [`Selection::range`].
    pub condition: Option<String>,
    /// Where the next begins, as JSON for each column of the key. Empty after the last.
    pub next: Vec<String>,
}

/// What a schema is read of.
#[derive(Debug, Clone)]
pub struct Scope<'a> {
    /// Each as it was described, under its name in the stream.
    pub tables: Vec<(&'a TableName, &'a Table)>,
    /// The schemas whose tables were all asked for, so that their views and functions are wanted too.
    pub whole: Vec<String>,
    pub every_schema: bool,
    /// The stream keeps the tables' schemas apart.
    pub names_have_schemas: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listed {
    pub name: TableName,
    /// The tables that its foreign keys refer to, named as `list` names them.
    pub parents: Vec<TableName>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    Table(TableName),
    Query(String),
}

/// What to read, with macros expanded.
#[derive(Debug, Clone)]
pub struct Selection {
    pub subject: Subject,
    /// `--where`, in the store's own language.
    pub condition: Option<String>,
    /// The columns that are needed, as the user typed them; empty for all. A hint: a store may
    /// describe and read more. [`Selection::project`] applies it.
    pub columns: Vec<String>,
    pub cursor: Option<CursorBound>,
    /// From [`RowSource::key_range`] or [`RowSource::range_of`].
    pub range: Option<String>,
    /// As the user typed it. Without it, a store that is asked to split chooses the key.
    pub split_by: Option<String>,
    /// At least 1.
    pub parallel: usize,
    pub shard: Option<Shard>,
    /// A hint that no more rows than this will be taken.
    pub limit: Option<u64>,
    /// The columns that `--type` makes strings, as the user typed them. A hint: a store may describe
    /// them so, and then carry values that the stream's own type lacks, such as an infinite date.
    pub as_text: Vec<String>,
    /// The columns that `--type` makes a `timestamp` or a `date`, for a store that has only instants,
    /// which it then gives in UTC. Empty under `--zone`, where the caller converts.
    pub as_zoneless: Vec<String>,
    /// The columns that `--type` makes `bytes`, for a store that holds references to such content.
    pub as_bytes: Vec<String>,
    /// `--visible-only`. Without it, a read that would miss hidden rows or columns fails and names the flag.
    pub visible_only: bool,
    /// `--since`, which is included.
    pub since: Option<DateTime<FixedOffset>>,
    /// `--until`, which is not. It is later than `since`.
    pub until: Option<DateTime<FixedOffset>>,
    /// The job's clock, for [`Selection::expand`].
    pub clock: Option<Clock>,
}

impl Selection {
    /// Everything in the subject.
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            condition: None,
            columns: Vec::new(),
            cursor: None,
            range: None,
            split_by: None,
            parallel: 1,
            shard: None,
            limit: None,
            as_text: Vec::new(),
            as_zoneless: Vec::new(),
            as_bytes: Vec::new(),
            visible_only: false,
            since: None,
            until: None,
            clock: None,
        }
    }

    /// Expands the macros in a flag that is the store's own.
    pub fn expand(&self, text: &str) -> Result<String> {
        match (&self.clock, &self.subject) {
            (Some(clock), Subject::Table(table)) => clock.expand(text, &[("tableName", &table.name)]),
            (Some(clock), Subject::Query(_)) => clock.expand(text, &[]),
            (None, _) => Ok(text.into()),
        }
    }

    /// Keeps the columns that are needed, and the key if all of it is among them.
    pub fn project(&self, mut table: Table) -> Result<Table> {
        if self.columns.is_empty() {
            return Ok(table);
        }
        let needed: HashSet<usize> =
            names::find_all("field", &self.columns, table.names())?.into_iter().collect();
        let columns = std::mem::take(&mut table.columns).into_iter().enumerate();
        table.columns = columns.filter(|(at, _)| needed.contains(at)).map(|(_, column)| column).collect();
        if !table.key.iter().all(|part| table.names().any(|name| name == part)) {
            table.key.clear();
        }
        Ok(table)
    }
}

/// Selects the rows whose `column` is at least `from`, **and** those where it is null or missing,
/// or of another type, in any order. Text is selected if it is at least `from` by its bytes or by
/// its collation, or has another length. The caller drops the rows that an earlier run delivered.
#[derive(Debug, Clone, PartialEq)]
pub struct CursorBound {
    /// Its position in the table that `describe` gave.
    pub column: usize,
    /// A value of that column, as JSON in the stream's spelling.
    pub from: String,
}
