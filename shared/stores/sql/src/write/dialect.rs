//! The statements of a write that servers spell in different ways.

use cdm_rows::TableName;
use cdm_rows::sql::Dialect;
use cdm_stream::Type;

/// Each default is the standard's form or, where it has none, the commonest. Names that come as text are quoted.
pub trait WriteDialect: Dialect {
    /// Whether DDL ends the transaction. Tables are then built under scratch names and renamed.
    const DDL_COMMITS: bool;
    const BEGIN: &'static str;
    /// Comes before `BEGIN`, where the rows that others commit must not change a count.
    const STABLE_READS: Option<&'static str> = None;
    /// A statement that only shows that the connection works.
    const PING: &'static str = "SELECT 1";
    const BIG_INTEGER: &'static str = "bigint";
    /// The type for text of any length.
    const LONG_TEXT: &'static str;

    /// What an account needs for a temporary table, as GRANT spells it.
    const TEMPORARY_PRIVILEGE: &'static str;

    fn savepoint(name: &str) -> String {
        format!("SAVEPOINT {name}")
    }

    /// It fails if the savepoint's transaction has ended.
    fn release_savepoint(name: &str) -> String {
        format!("RELEASE SAVEPOINT {name}")
    }

    fn roll_back_to(name: &str) -> String {
        format!("ROLLBACK TO SAVEPOINT {name}")
    }

    /// One character, counted from 1. Past the end it may be empty or null.
    fn character_at(text: &str, position: usize) -> String {
        format!("SUBSTRING({text} FROM {position} FOR 1)")
    }

    /// A table of nullable `columns` (names and types), to be searched by the first.
    /// With no schema it is a temporary table.
    fn create_staging(&self, name: &TableName, columns: &[(String, String)]) -> String;

    fn add_nullable_column(&self, table: &str, column: &str, sql_type: &str) -> String {
        format!("ALTER TABLE {table} ADD COLUMN {column} {sql_type} NULL")
    }

    /// Where one statement cannot name a temporary table twice: the statements that put the result of
    /// `select` in another, which is searched by `columns`.
    fn copy_temporary(&self, _name: &str, _columns: &str, _select: &str) -> Option<String> {
        None
    }

    fn drop_if_exists(&self, table: &str) -> String {
        format!("DROP TABLE IF EXISTS {table}")
    }

    /// Gives each first table the second name, in order, and all at once if the server can.
    fn rename_tables(&self, moves: &[(TableName, TableName)]) -> String {
        let rename = |(from, to): &(TableName, TableName)| {
            format!("ALTER TABLE {} RENAME TO {}", self.table(from), self.quote(&to.name))
        };
        moves.iter().map(rename).collect::<Vec<_>>().join("; ")
    }

    /// `INSERT INTO table (columns)`, so that a SELECT can follow.
    fn insert(&self, table: &str, columns: &str) -> String {
        format!("INSERT INTO {table} ({columns})")
    }

    /// Inserts one row that has nothing but defaults.
    fn insert_defaults(&self, table: &str) -> String {
        format!("INSERT INTO {table} DEFAULT VALUES")
    }

    /// Updates `table`, called `t`, from the rows of `from` that meet `on`. `set` has names and values.
    fn update(&self, table: &str, from: &str, on: &str, set: &[(String, String)]) -> String;

    /// A condition that holds where two values of a type are not the very same, as text that differs in case is not.
    fn is_changed(&self, old: &str, new: &str, kind: &Type) -> String;

    /// Deletes from `table`, called `t`, the rows that no row of `from`, called `s`, meets `on` with.
    /// `column` is one of `from` that is never null.
    fn delete_unmatched(&self, table: &str, from: &str, on: &str, _column: &str) -> String {
        format!("DELETE FROM {table} AS t WHERE NOT EXISTS (SELECT 1 FROM {from} s WHERE {on})")
    }

    /// One statement that makes all of these changes, and checks foreign keys only after the last.
    fn together(_changes: &[String]) -> Option<String> {
        None
    }
}
