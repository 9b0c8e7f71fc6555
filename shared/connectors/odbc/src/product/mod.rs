//! Where a database departs from standard ODBC, or offers more. Each default is for one that cdm does not know.

mod mysql;
pub mod oracle;
mod others;
mod postgres;
mod sqlite;
mod sqlserver;

use cdm_base::{Result, usage};
use cdm_clock::Zone;
use cdm_rows::TableName;
use cdm_stream::Type;

use crate::api::codes::*;
use crate::api::{Described, Diagnostic};
use crate::session::Session;
use crate::slot::{Origin, Slot};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Names {
    Schemas,
    /// What cdm calls a schema is ODBC's catalogue.
    Catalogs,
    /// The driver lists the tables of other catalogues too.
    CatalogsAndSchemas,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fetching {
    /// The driver can go back for a value that was too long for the block.
    Blocks,
    BlocksIfBounded,
    Rows,
}

/// How runs take turns at a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Turns {
    /// By [`Product::try_lock`], which lasts as long as the connection.
    NamedLock,
    /// By this statement, with `{}` for the table. It lasts as long as the transaction.
    TableLock(&'static str),
    /// By this statement, which begins the transaction and keeps all other writers out.
    OneWriter(&'static str),
    /// The server gives up one of two transactions that conflict.
    Serializable,
}

#[derive(Debug, Clone, Copy)]
pub struct Savepoint {
    pub set: &'static str,
    pub undo: &'static str,
    /// Where those of one name pile up.
    pub release: Option<&'static str>,
}

impl Savepoint {
    const STANDARD: Self = Self {
        set: "SAVEPOINT cdm",
        undo: "ROLLBACK TO SAVEPOINT cdm",
        release: Some("RELEASE SAVEPOINT cdm"),
    };
}

pub struct LateCounter {
    pub statement: String,
    /// Otherwise only the numbers that the server has cached may be.
    pub is_behind: bool,
}

/// A query that is "about a table" has two markers: the schema and the table.
pub trait Product: Sync {
    fn set_up(&self) -> &'static [&'static str] {
        &[]
    }

    /// The statement that puts a session in a zone, if sessions have one. `has_sql` says that the job has SQL of the user's.
    fn set_zone(&self, _zone: Zone, _has_sql: bool) -> Option<String> {
        None
    }

    /// Gives an error the standard's SQLSTATE, where the driver has only a general one.
    fn classify(&self, failure: Diagnostic) -> Diagnostic {
        failure
    }

    /// Refuses a user's SQL that the database would misread.
    fn check_sql(&self, _session: &Session, _sql: &str) -> Result<()> {
        Ok(())
    }

    fn names(&self) -> Names {
        Names::Schemas
    }

    /// Quoted names that differ in case are always two.
    fn is_case_sensitive(&self) -> bool {
        false
    }

    fn default_schema(&self, session: &Session) -> Result<Option<String>> {
        if !session.has_schemas {
            return Ok(None);
        }
        if let Ok(Some(schema)) = session.value("SELECT CURRENT_SCHEMA", &[]) {
            return Ok(Some(schema));
        }
        let user = session.folded(&session.connection.info_text(USER_NAME));
        Ok((!user.is_empty() && !session.entries(Some(&user), None)?.is_empty()).then_some(user))
    }

    /// A query for the schema in which a bare name is found, where that can be another than the default.
    fn schema_of(&self) -> Option<&'static str> {
        None
    }

    /// The driver lists it as a user's table, and it is not.
    fn is_internal(&self, _name: &TableName) -> bool {
        false
    }

    /// The tables whose rows are read through another.
    fn parts_of_tables(&self, _session: &Session) -> Result<Vec<TableName>> {
        Ok(Vec::new())
    }

    /// The driver can be asked for a statement's further results.
    fn has_more_results(&self) -> bool {
        true
    }

    /// The driver reports an error in any row of an array.
    fn takes_arrays(&self) -> bool {
        true
    }

    /// The driver can be asked for keys and indexes.
    fn lists_keys(&self) -> bool {
        true
    }

    fn describes_after_running(&self) -> bool {
        false
    }

    /// Corrects what the driver says of a column.
    fn refine(&self, _slot: &mut Slot, _described: &Described, _origin: Origin) {}

    /// A column holds only values of its type.
    fn has_types(&self) -> bool {
        true
    }

    /// Where values of this type are text that has several spellings: what equal ones share, with `{}` for the column.
    fn value_of_text(&self, _kind: &Type) -> Option<&'static str> {
        None
    }

    fn fetching(&self) -> Fetching {
        Fetching::BlocksIfBounded
    }

    /// About a table: has a row if some of its rows may be hidden.
    fn row_policies(&self) -> Option<&'static str> {
        None
    }

    /// The statements between which a query that any policy applies to is an error.
    fn policy_switch(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// Whether a schema may have tables that this account is not shown. `None` is every schema.
    fn may_hide_tables(&self, _session: &Session, _schema: Option<&str>) -> Result<bool> {
        Ok(false)
    }

    /// The tables and views that a view names, as far as this account is told.
    fn view_sources(&self, _session: &Session, _view: &TableName) -> Result<Vec<TableName>> {
        Ok(Vec::new())
    }

    /// Whether a delete from `name`, which is or shows `tables`, cascades by a key besides those of `children`.
    fn cascades_unseen(
        &self,
        _session: &Session,
        _name: &TableName,
        _tables: &[TableName],
        _children: &[TableName],
    ) -> Result<bool> {
        Ok(false)
    }

    /// A query about a table, for the tables that show its rows as their own.
    fn parent_tables(&self) -> Option<&'static str> {
        None
    }

    fn begin_reading(&self, session: &Session) -> Result<()> {
        let offered = session.connection.info_mask(TXN_ISOLATION_OPTION);
        let levels = match session.settings.wants_snapshot {
            true => &[TXN_SERIALIZABLE, TXN_REPEATABLE_READ][..],
            false => &[],
        };
        if let Some(level) = levels.iter().find(|&level| offered & level != 0) {
            session.connection.set_isolation(*level)?;
        }
        Ok(session.connection.set_autocommit(false)?)
    }

    /// A query for the name of this transaction's snapshot, and the statement that joins `{}`.
    fn share_snapshot(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// A query that has a row if `from`, which may end in a WHERE clause, has any.
    fn first_row(&self, from: &str) -> String {
        format!("SELECT 1 FROM {from}")
    }

    fn has_window_functions(&self) -> bool {
        true
    }

    fn remainder(&self, _column: &str, _divisor: u32) -> Option<String> {
        None
    }

    /// SQL for an instant that is given in UTC. It may be somewhat earlier.
    fn instant_literal(&self, _utc: &str) -> Option<String> {
        None
    }

    fn turns(&self) -> Turns {
        Turns::Serializable
    }

    /// Where other programs can write during a run's turn: the statement after which a transaction counts none of their rows.
    fn stable_reads(&self) -> Option<&'static str> {
        None
    }

    /// Does not wait.
    fn try_lock(&self, _session: &Session, _name: &TableName) -> Result<bool> {
        Ok(true)
    }

    fn savepoint(&self) -> Option<Savepoint> {
        None
    }

    /// CREATE, ALTER and DROP can be rolled back. Some drivers that say so are wrong.
    fn has_transactional_ddl(&self) -> bool {
        false
    }

    /// About a table: has a row if it cannot roll back.
    fn lacks_transactions(&self) -> Option<&'static str> {
        None
    }

    /// About a table: the columns that the database computes.
    fn generated_columns(&self) -> Option<&'static str> {
        None
    }

    /// About a table: its triggers on `event`, which is INSERT, UPDATE or DELETE.
    fn triggers(&self, _event: &str) -> Option<String> {
        None
    }

    /// A value that passes cdm's own checks is stored exactly, or refused.
    fn is_strict(&self) -> bool {
        false
    }

    fn holds_nul(&self) -> bool {
        false
    }

    fn holds_empty_values(&self) -> bool {
        true
    }

    fn holds_infinities(&self) -> bool {
        false
    }

    /// The type to create, where the driver's list lacks it or misleads. `key_parts` is 0 outside the key.
    fn column_type(&self, _kind: &Type, _key_parts: usize) -> Option<String> {
        None
    }

    /// What follows the type of a key that the database numbers.
    fn numbering(&self) -> &'static str {
        ""
    }

    /// `columns` is their list, without brackets.
    fn insert(&self, table: &str, columns: &str) -> String {
        format!("INSERT INTO {table} ({columns})")
    }

    /// Lets rows bring their own numbers, or stops that.
    fn identity_insert(&self, _table: &str, _is_on: bool) -> Option<String> {
        None
    }

    /// Moves a column's counter past the numbers that rows have brought.
    fn advance_counter(&self, _session: &Session, _name: &TableName, _column: &str) -> Result<()> {
        Ok(())
    }

    /// The same where it takes DDL, and so waits for the commit. `is_filled` tells the columns that rows have brought.
    fn late_counters(
        &self,
        _session: &Session,
        _name: &TableName,
        _is_filled: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<LateCounter>> {
        Ok(Vec::new())
    }

    /// The statements that put `new` in the place of `old`, which becomes `spare`. All are in one schema.
    fn swap(&self, session: &Session, old: &TableName, new: &TableName, spare: &TableName) -> Vec<String> {
        let rename = |from, to: &TableName| {
            format!("ALTER TABLE {} RENAME TO {}", session.table(from), session.quote(&to.name))
        };
        vec![rename(old, spare), rename(new, old)]
    }
}

struct Generic;

impl Product for Generic {
    /// A parameter that ends in a backslash would leave its quotes on a database where that escapes.
    fn check_sql(&self, session: &Session, sql: &str) -> Result<()> {
        if sql.contains("\\'") && session.value(r"SELECT '\\'", &[]).ok().flatten().as_deref() == Some("\\") {
            usage!("this database reads a backslash as an escape, so none may stand before a quote");
        }
        Ok(())
    }

    fn has_window_functions(&self) -> bool {
        false
    }
}

/// By what the driver calls the database.
pub fn named(name: &str, version: &str) -> &'static dyn Product {
    let name = name.to_lowercase();
    let has = |part: &str| name.contains(part);
    if has("postgres") || has("kingbase") {
        &postgres::Postgres
    } else if has("mariadb") || version.contains("MariaDB") && has("mysql") {
        &mysql::MARIADB
    } else if has("mysql") {
        if version.trim_start_matches('0').starts_with("5.") { &mysql::MYSQL_5 } else { &mysql::MYSQL }
    } else if has("sqlite") {
        &sqlite::Sqlite
    } else if has("microsoft sql server") {
        &sqlserver::SqlServer
    } else if name == "oracle" {
        &oracle::Oracle
    } else if name.starts_with("db2") {
        &others::Db2
    } else if name.starts_with("dm ") || name == "dm" {
        &others::Dameng
    } else if has("virtuoso") {
        &others::Virtuoso
    } else if has("mdbtools") {
        &others::MdbTools
    } else {
        &Generic
    }
}

/// For a failed login, before the product is known.
pub fn is_unreachable(failure: &Diagnostic) -> bool {
    let product: &dyn Product =
        if failure.message.contains("ORA-") { &oracle::Oracle } else { &mysql::MYSQL };
    product.classify(failure.clone()).is_temporary() || failure.message.contains("Connect failed")
}

/// The name of a lock. `postgres://` and `mysql://` use the same, so their runs take turns with these.
fn lock_key(name: &TableName) -> u64 {
    xxhash_rust::xxh3::xxh3_64(format!("cdm table {name}").as_bytes()) >> 1
}

fn with_state(failure: Diagnostic, state: &str) -> Diagnostic {
    Diagnostic { state: state.into(), ..failure }
}

#[cfg(test)]
fn refined(product: &dyn Product, type_name: &str, sql_type: i16, size: usize, digits: i16) -> Slot {
    let described = Described { type_name: type_name.into(), sql_type, size, digits, ..Described::default() };
    let mut slot = Slot::standard(&described);
    product.refine(&mut slot, &described, Origin::Table);
    slot
}
