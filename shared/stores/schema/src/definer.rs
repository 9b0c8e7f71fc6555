//! What a migration needs of its target, and the tables that it asks for.

use cdm_base::{Error, Result};
use cdm_rows::TableName;
use cdm_rows::sql::Dialect;
use cdm_stream::{Column, Type, Value};

use crate::expression::{Printed, standard_operation};
use crate::tokens::Syntax;
use crate::{Action, Bound, Expr, IndexKind, Labels, Op, Step, System, Work, ddl};

#[derive(Debug, Clone, Copy)]
pub struct Abilities {
    pub syntax: Syntax,
    /// A rollback takes DDL back.
    pub ddl_is_undone: bool,
    /// Checks and foreign keys can only be declared with their table.
    pub constraints_are_inline: bool,
    /// The rows are kept in the primary key's order, so adding it later would write them again.
    pub key_orders_rows: bool,
    /// It checks the rows itself when it is given a foreign key, and quickly.
    pub checks_new_foreign_keys: bool,
    pub defers_foreign_keys: bool,
    pub has_set_default: bool,
    pub has_match_full: bool,
    /// A counter can go by another step than 1.
    pub counters_have_steps: bool,
    pub has_partitions: bool,
    pub partitions_have_foreign_keys: bool,
}

/// How some DDL went. Unless it is done, it has left nothing.
#[derive(Debug)]
pub enum Outcome {
    Done,
    /// Something has that name.
    Taken(Error),
    /// It names something that is not there.
    Missing(Error),
    /// The rows break it.
    Violated(Error),
    Refused(Error),
}

pub trait Definer: Dialect {
    fn system(&self) -> System;

    fn abilities(&self) -> Abilities;

    /// Runs statements in which a name without a schema is in `home`. An error ends the write.
    fn define(&mut self, home: Option<&str>, statements: &[String]) -> Result<Outcome>;

    /// A statement that needs no [`Definer::define`] to run in `home`. Only asked where DDL is not undone.
    fn in_schema(&self, _home: Option<&str>, statement: &str) -> String {
        statement.into()
    }

    /// Whether a query has a row. The inner error is a refusal of the query.
    fn finds(&mut self, select: &str) -> Result<Result<bool>>;

    fn has_table(&mut self, name: &TableName) -> Result<bool>;

    /// Whether a schema holds nothing, so that its privileges concern nobody else.
    fn is_unused(&mut self, _schema: &str) -> Result<bool> {
        Ok(false)
    }

    fn text(&self, text: &str) -> String;

    fn bytes(&self, hex: &str) -> String {
        format!("X'{hex}'")
    }

    /// A date or time, where the stream's spelling will not do.
    fn time(&self, _value: &Value<'_>) -> Option<String> {
        None
    }

    fn list(&self, items: &[Expr], _kind: &Type) -> Option<String> {
        Some(self.text(&Expr::to_json(items)?))
    }

    /// A column, so that it compares and computes as its type says.
    fn operand(&self, column: &NewColumn) -> String {
        self.quote(&column.name)
    }

    fn operation(&self, op: Op, arguments: &[Printed]) -> Option<String> {
        standard_operation(op, arguments)
    }

    /// The present time or a new UUID, as this column keeps it.
    fn fresh_value(&self, op: Op, column: &NewColumn) -> Option<String>;

    /// The expression of a generated column, rounded as its type would have it.
    fn computed(&self, sql: String, _column: &NewColumn) -> Option<String> {
        Some(sql)
    }

    /// A condition that holds where two columns of one type differ, nulls included.
    fn differ(&self, first: &str, second: &str, kind: &Type) -> String;

    /// Gives the columns that are not exact the types that their labels and keys need. Returns the
    /// statements that make such types, none under the name of one of `tables`.
    fn shape(&mut self, table: &mut NewTable, tables: &[&str]) -> Result<Vec<String>>;

    /// `None` if its partitioning has no equivalent.
    fn create_table(&self, table: &NewTable) -> Option<Vec<String>>;

    /// What follows the rows and is no index, check or foreign key. Last of all, the statistics.
    fn finishing(&self, table: &NewTable) -> Vec<Step>;

    fn add_index(&self, table: &NewTable, index: &NewIndex) -> Option<Work>;

    /// For an index that the table already has under the name `built`: the statement that gives it the name that
    /// [`Definer::add_index`] would, and the one that drops it.
    fn adopt_index(&self, _table: &TableName, _index: &NewIndex, _built: &str) -> Option<[String; 2]> {
        None
    }

    fn add_check(&self, table: &TableName, check: &NewCheck) -> Work {
        Work::Alter { table: self.table(table), clause: format!("ADD {}", ddl::check(self, check)) }
    }

    fn add_foreign_key(&self, table: &TableName, key: &NewForeignKey) -> Work {
        Work::Alter { table: self.table(table), clause: format!("ADD {}", ddl::foreign_key(self, key)) }
    }

    /// The statement that makes `table` what `clauses` say.
    fn alter(&self, table: &str, clauses: &[&str]) -> Vec<String> {
        vec![format!("ALTER TABLE {table} {}", clauses.join(", "))]
    }
}

/// A table under the target's names, with its expressions in the target's SQL.
#[derive(Debug, Clone, Default)]
pub struct NewTable {
    pub name: TableName,
    /// Its name until the commit.
    pub built_as: TableName,
    pub columns: Vec<NewColumn>,
    /// Those that are declared with the table.
    pub key: Option<NewIndex>,
    pub checks: Vec<NewCheck>,
    pub foreign_keys: Vec<NewForeignKey>,
    pub partitioning: Option<NewPartitioning>,
    pub inherits: Vec<TableName>,
    pub comment: Option<String>,
    /// The source's whole statement, if all of it holds.
    pub text: Option<String>,
    /// These three are empty unless the source is a like system.
    pub modifier: String,
    pub options: String,
    pub clauses: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct NewColumn {
    pub name: String,
    pub kind: Type,
    pub sql_type: String,
    pub nullable: bool,
    pub is_counter: bool,
    pub comment: Option<String>,
    /// The source's definition. With it, only the name and the comment matter of the rest.
    pub text: Option<String>,
    pub default: Option<String>,
    pub generated: Option<String>,
    pub is_stored: bool,
    /// The value that it takes when its row changes.
    pub on_update: Option<String>,
    pub labels: Option<Labels>,
    pub collation: Option<String>,
    pub is_inherited: bool,
    /// The most parts of any unique or foreign key that it is in. 0 if it is in none.
    pub key_parts: usize,
    /// The type of the field that it refers to.
    pub refers_to: Option<Type>,
    /// That field is a counter, and all of its table's key.
    pub refers_to_counter: bool,
}

impl NewColumn {
    pub fn new(column: &Column, sql_type: &str, is_counter: bool) -> Self {
        Self {
            name: column.name.clone(),
            kind: column.kind.clone(),
            sql_type: sql_type.into(),
            nullable: column.nullable,
            is_counter,
            comment: column.comment.clone(),
            text: None,
            default: None,
            generated: None,
            is_stored: true,
            on_update: None,
            labels: None,
            collation: None,
            is_inherited: false,
            key_parts: 0,
            refers_to: None,
            refers_to_counter: false,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct NewIndex {
    pub name: String,
    pub kind: IndexKind,
    pub parts: Vec<NewPart>,
    pub filter: Option<String>,
    pub is_constraint: bool,
    /// The source's text, if it holds.
    pub text: Option<String>,
    /// Its name at the source was taken.
    pub is_renamed: bool,
}

#[derive(Debug, Clone)]
pub struct NewPart {
    pub sql: String,
    pub is_column: bool,
    pub kind: Type,
    pub descending: bool,
    pub prefix: Option<u32>,
}

#[derive(Debug, Clone, Default)]
pub struct NewCheck {
    pub name: String,
    /// From the word CHECK on.
    pub text: String,
}

#[derive(Debug, Clone, Default)]
pub struct NewForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
    pub is_deferrable: bool,
    pub is_deferred: bool,
    pub matches_fully: bool,
    /// The source's words after the parent's columns, if they hold.
    pub text: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct NewPartitioning {
    /// The source's clause, if it holds.
    pub text: Option<String>,
    pub columns: Vec<NewColumn>,
    /// Each with its name at the source.
    pub partitions: Vec<(String, Bound)>,
}
