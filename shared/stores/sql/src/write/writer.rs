//! What the sink needs to know of a server.

use bytes::Bytes;
use cdm_base::Result;
use cdm_rows::TableName;
use cdm_schema::{Definer, Object};
use cdm_stream::{Column, Counter, Raw};

use crate::{ChangeDialect, Connection, Destination, Fault, Refusal, WriteDialect};

/// A column that a counter may feed, and that the stream has put its own values in.
#[derive(Debug, Clone)]
pub struct Numbered {
    pub name: String,
    /// It holds the counter's numbers themselves, and not text that is made from them.
    pub is_number: bool,
    /// This write has created it.
    pub is_new: bool,
    pub source: Option<Counter>,
}

/// Spells the values of one column type, and refuses those that the server would alter.
pub trait Codec {
    /// Appends a value that is not null. `field` is where it comes from. The reason quotes no data.
    fn encode(&self, value: Raw<'_>, field: Option<&Column>, out: &mut String) -> Result<(), String>;

    /// The values for which that would give their own JSON, without its quotes.
    fn obvious(&self) -> Option<super::Obvious>;

    /// What the server must do to that text, with `?` in its place.
    fn conversion(&self) -> Option<&'static str> {
        None
    }

    /// An expression for a column of this type, where the server would not assign or compare the
    /// column itself exactly.
    fn exactly(&self, _column: &str) -> Option<String> {
        None
    }

    /// What this type rejects of `field` beyond what the two stream types tell.
    fn caveat(&self, field: &Column) -> Option<String>;
}

/// A column that can be written.
pub struct Slot<C> {
    pub column: Column,
    pub codec: C,
    /// For DDL, with its collation and without constraints.
    pub sql_type: String,
    /// Leaving the column out is not the same as giving it NULL.
    pub has_default: bool,
    /// NOT NULL with no default, where a bulk load that leaves the column out would make a value up.
    pub is_required: bool,
    /// The server would put a value of its own in place of NULL.
    pub replaces_null: bool,
    /// An INSERT can set it, and an UPDATE cannot.
    pub is_fixed: bool,
}

pub struct Existing<C> {
    pub slots: Vec<Slot<C>>,
    pub key: Vec<String>,
    /// The columns of each unique index. `None` where tables commonly have no such index.
    pub unique: Option<Vec<Vec<String>>>,
    /// The columns that the server computes.
    pub generated: Vec<String>,
    pub referrers: Vec<Referrer>,
    /// A bulk load would fail or pass something by, as with a view, a rule or row security.
    pub needs_insert: bool,
    /// It need not show the rows that are put in it.
    pub is_view: bool,
    /// A trigger, rule or policy may keep rows from a DELETE.
    pub may_keep_rows: bool,
    /// Why its rows cannot be written safely, if they cannot.
    pub obstacle: Option<String>,
}

/// Where a table is, or would be created.
#[derive(Debug, Clone)]
pub struct Located {
    /// With its schema, in the server's own spelling.
    pub name: TableName,
    /// Changes when the table's columns do. `None` if there is no such table.
    pub version: Option<String>,
    pub lacks_schema: bool,
    /// The tables that show its rows as their own, as a partitioned table does.
    pub parents: Vec<TableName>,
    /// For a view, the tables that it reads. A write through it changes one of them.
    pub bases: Vec<TableName>,
    /// The privileges on it that the account is known to lack, where the server's refusal would not name them.
    pub lacks: Vec<String>,
}

pub struct Trigger {
    pub name: String,
    /// The statements that turn it off and on again inside a transaction, if there are any.
    pub switch: Option<[String; 2]>,
}

/// A lock that only runs of cdm heed.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    /// Positive as a signed number too.
    pub key: u64,
    pub access: Access,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Shared,
    Exclusive,
}

/// A table whose rows depend on those of another.
#[derive(Debug, Clone)]
pub struct Referrer {
    /// With its schema.
    pub name: TableName,
    /// Deleting from the other table changes this one.
    pub cascades: bool,
}

/// Whether a table is referred to by others that the account is not shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unseen {
    None,
    Perhaps,
    Certain,
}

#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub name: String,
    /// With its schema.
    pub parent: TableName,
    /// Each of its own, and the parent's.
    pub columns: Vec<[String; 2]>,
    /// Deleting from the parent changes its table.
    pub cascades: bool,
}

/// What came of some attempts, which ran in order, each wholly or not at all.
#[derive(Debug, Default)]
pub struct Attempted {
    /// For each that passed, how many rows each of its statements stored.
    pub stored: Vec<Vec<u64>>,
    /// Why the one after those did not. With none, it has yet to be made, and by itself.
    pub refusal: Option<Refusal>,
}

/// What came of [`Writer::load_fresh`].
pub enum FreshLoad {
    Done,
    /// Nothing has changed, and the rows need an ordinary load.
    Declined,
    /// The table has lost its earlier rows too, so the write must not be committed.
    Emptied(Refusal),
}

/// Table names have their schema, except where a method says otherwise.
pub trait Writer: Connection + WriteDialect + ChangeDialect + Definer + Sized {
    type Settings;
    type Codec: Codec;

    fn connect(settings: &Self::Settings) -> Result<Self>;

    /// The first word of a statement in `sql` that would end the transaction.
    fn ends_transaction(sql: &str) -> Option<String>;

    /// In one round trip. It fails on a name that the server would cut.
    fn locate(&mut self, name: &TableName) -> Result<Located>;

    /// The statement that creates a schema which is missing.
    fn create_schema(&self, schema: &str) -> Result<String>;

    fn inspect(&mut self, name: &TableName) -> Result<Option<Existing<Self::Codec>>>;

    /// New columns for `fields`, of which those at `key` will be the primary key.
    fn design(&mut self, fields: &[Column], key: &[usize]) -> Result<Vec<Slot<Self::Codec>>>;

    fn create(&self, name: &TableName, slots: &[Slot<Self::Codec>], key: &[usize]) -> Result<Vec<String>>;

    /// The statement that gives a filled table its key, where that is faster than having it from the start. Each
    /// part must be a number, date, UUID or text that is equal only to its very self.
    fn add_key(&self, _name: &TableName, _slots: &[Slot<Self::Codec>], _key: &[usize]) -> Option<String> {
        None
    }

    /// How many connections fill new tables, unless `--parallel` says.
    fn lanes(&mut self) -> usize {
        1
    }

    /// Runs the statements that create a table, for a write that any refused row ends.
    fn create_fresh(&mut self, _name: &TableName, statements: &[String]) -> Result<()> {
        statements.iter().try_for_each(|statement| self.execute(statement))
    }

    /// Makes such a table of one that this transaction has created otherwise, and that has no rows, if it can.
    fn make_fresh(&mut self, _name: &TableName) -> Result<()> {
        Ok(())
    }

    /// For an empty table that this transaction has created: the SQL by which another connection creates a table with
    /// the same columns, and no defaults. `None` if that could not take its place without anybody being able to tell.
    fn design_stand_in(&mut self, _name: &TableName, _stand_in: &TableName) -> Result<Option<String>> {
        Ok(None)
    }

    /// Gives the table the rows of its committed stand-in, and its indexes too if it `keeps_indexes`. Returns those that
    /// the table then has under the stand-in's names for them. A primary key that both have keeps the table's name.
    fn adopt_stand_in(
        &mut self,
        name: &TableName,
        _stand_in: &TableName,
        _keeps_indexes: bool,
    ) -> Result<Vec<String>> {
        cdm_base::fail!("table {name} cannot have a stand-in on this server")
    }

    /// Loads into a fresh table by a faster way, which cannot take back part of the rows.
    fn load_fresh(&mut self, _into: &Destination, _text: Bytes) -> Result<FreshLoad> {
        Ok(FreshLoad::Declined)
    }

    /// Whether [`Writer::attempt_each`] can be used, and [`Writer::load_each`] on parts of this bulk text.
    fn takes_attempts(&mut self, text: &[u8]) -> Result<bool>;

    /// Inside a transaction, and in one round trip, runs each list of statements until one is refused.
    fn attempt_each(&mut self, attempts: &[Vec<String>]) -> Result<Attempted>;

    /// The same, where each attempt stores some lines of bulk text.
    fn load_each(&mut self, into: &Destination, parts: &[&str]) -> Result<Attempted>;

    /// While it is on, [`Writer::inspect`] may take the referrers from one look at all tables. Each call forgets that look.
    fn keep_referrers(&mut self, _is_on: bool) {}

    /// Whether the server may give such a name to a table's counter or key, so that no table can have it.
    fn may_make_up(_name: &str) -> bool {
        false
    }

    /// Renames the counter or key that has this name, if it belongs to one of the `new` tables.
    fn free_name(&mut self, _name: &TableName, _new: &[&TableName]) -> Result<()> {
        Ok(())
    }

    /// `default` is a constant, which the rows that are there get too.
    fn add_column(&self, name: &TableName, slot: &Slot<Self::Codec>, default: Option<&str>) -> Vec<String>;

    /// A slot like this one, with a type that holds the values of `field` too, if its own does not.
    fn widen(
        &mut self,
        name: &TableName,
        slot: &Slot<Self::Codec>,
        field: &Column,
    ) -> Result<Option<Slot<Self::Codec>>>;

    /// The statement that gives a column another type, and leaves the rest of it as it is.
    fn change_type(&mut self, name: &TableName, column: &str, sql_type: &str) -> Result<String>;

    /// Those of a table and of its partitions.
    fn foreign_keys(&mut self, name: &TableName) -> Result<Vec<ForeignKey>>;

    /// Creates a staging table that other connections see. False if this account may not, or could not drop it.
    fn create_shared(&mut self, name: &TableName, create: &str) -> Result<bool>;

    /// Creates a temporary table. `has_written` says whether the transaction has changed any other kind.
    fn create_temporary(&mut self, create: &str, _has_written: bool) -> Result<()> {
        self.execute(create)
    }

    /// Readies a loaded staging table for a join with all rows of its table.
    fn analyse_staging(&mut self, _staging: &str) -> Result<()> {
        Ok(())
    }

    /// Readies a loaded staging table for merging. `by_key` says that it will be joined with its table.
    fn index_staging(&mut self, _staging: &str, _first_column: &str, _by_key: bool) -> Result<()> {
        Ok(())
    }

    /// Whether rows that may be refused should be bulk-loaded into a staging table in this schema by
    /// another connection, since a refusal could end the transaction.
    fn loads_outside_transaction(&mut self, _schema: &str) -> Result<bool> {
        Ok(false)
    }

    /// An expression, with `?` for a value of the slot, that tells apart the values which `=` takes
    /// for the same. `None` if `=` is exact, or was just as loose where `field` comes from.
    fn exact_form(&self, slot: &Slot<Self::Codec>, field: &Column) -> Option<&'static str>;

    /// Runs `work` with foreign keys unchecked, on a server that checks them row by row and not at the
    /// end of a statement. The caller makes sure that they hold.
    fn without_key_checks(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        work(self)
    }

    /// On such a server, runs these DELETEs on the rows that nothing refers to, until there are no more.
    fn delete_leaves(&mut self, _deletes: &[String]) -> Result<(), Fault> {
        Ok(())
    }

    /// Moves the counters of these columns past their values, and to the source's position. Returns
    /// a statement that has to wait for the commit, and that the account is known to be allowed.
    fn continue_counters(&mut self, name: &TableName, columns: &[Numbered]) -> Result<Option<String>>;

    /// Moves the sequence that is named like one of a like source to that one's position, if there is such a
    /// sequence and it is behind. One of the source's home schema is looked for in `home`, or else the default.
    fn continue_free_sequence(&mut self, _source: &Object, _home: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Asked in the transaction, before a delete. `filter` is its WHERE clause, or empty.
    fn unseen_referrers(&mut self, _name: &TableName, _shown: &[Referrer], _filter: &str) -> Result<Unseen> {
        Ok(Unseen::None)
    }

    /// The same for a view. `shown` are the referrers of its `bases`.
    fn unseen_behind_view(
        &mut self,
        _view: &TableName,
        _bases: &[TableName],
        _shown: &[Referrer],
    ) -> Result<Unseen> {
        Ok(Unseen::None)
    }

    /// Keeps others from writing to a view's tables until the commit, where their rows could pass for this write's.
    fn hold_view(&mut self, _view: &TableName) -> Result<()> {
        Ok(())
    }

    /// A number that grows when this transaction deletes or updates rows of a table, if the server counts that.
    fn rows_changed(&mut self, _name: &TableName) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Fails if what the server itself does on these `events` would go wrong in this session.
    fn check_triggers(&mut self, _name: &TableName, _events: &[&str]) -> Result<()> {
        Ok(())
    }

    /// A condition for the rows that this transaction wrote, where it would else see those that others commit meanwhile.
    fn own_rows(&mut self, _name: &TableName) -> Result<Option<&'static str>> {
        Ok(None)
    }

    /// Fails if a policy keeps some of the table's rows from this account. It runs in the transaction.
    fn check_sees_all(&mut self, _name: &TableName) -> Result<()> {
        Ok(())
    }

    /// Respells the user's SQL where this session would read it otherwise than the server's own client.
    /// A condition is about existing `tables`, and the `fields` of new ones. A statement has neither.
    fn respell(&mut self, sql: &str, _tables: &[TableName], _fields: &[Column]) -> Result<String> {
        Ok(sql.into())
    }

    /// Runs a ROLLBACK, and then any further statements. Fails with `Kind::AfterCommit` if changes stay.
    fn roll_back(&mut self, statements: &[String]) -> Result<()> {
        self.execute(&statements.join("; "))
    }

    /// The user's triggers that fire on any of `events`, such as `INSERT`.
    fn triggers(&mut self, name: &TableName, events: &[&str]) -> Result<Vec<Trigger>>;

    /// Whether the server keeps every version of the table's rows.
    fn keeps_history(&mut self, _name: &TableName) -> Result<bool> {
        Ok(false)
    }

    /// A table without transactions that a trigger of one of these tables may have written to.
    fn written_by_triggers(&mut self, _tables: &[TableName]) -> Result<Option<String>> {
        Ok(None)
    }

    /// Inside a transaction, takes all of the claims or none, and does not wait. Returns the
    /// statements that release them, if the end of the transaction does not.
    fn try_claim(&mut self, claims: &[Claim]) -> Result<Option<Vec<String>>>;

    /// Takes a lock until `unlock` or the end of this connection. False if it is taken.
    fn try_lock(&mut self, id: u64) -> Result<bool>;

    fn unlock(&mut self, id: u64) -> Result<()>;

    /// The names in a schema that match [`crate::scratch::LIKE`].
    fn scratch_tables(&mut self, schema: &str) -> Result<Vec<String>>;
}
