//! The one transaction of a write.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use cdm_base::units::count;
use cdm_base::{Context, Mode, Result, fail};
use cdm_clock::Zone;
use cdm_rows::sql::{self, Dialect};
use cdm_rows::{Changed, Computed, Counts, Rejects, TableName, Target, Triggers, WriteOptions};
use cdm_schema::Migration;
use cdm_stage::messages;
use cdm_stream::{Batch, Column, Table, Type};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use crate::bounds::Bounds;
use crate::connection::{self, Explained};
use crate::dialect::{self, Sqlite};
use crate::insert::Inserter;
use crate::schema::Definitions;
use crate::setup::{self, Setup};
use crate::sync::Keys;
use crate::{apply, catalog, counters, zone};

/// Dropping it rolls everything back.
pub struct Load {
    connection: Connection,
    options: WriteOptions,
    /// Foreign keys are checked at the end and not enforced: no delete cascades, and no order matters.
    checks_at_end: bool,
    pub migration: Option<Migration>,
    /// For each table that the migration has made, by its name in lower case, the twins of its generated columns.
    made: HashMap<String, Vec<(String, String)>>,
    /// Of each table that is synced, by its name in lower case.
    syncs: BTreeMap<String, Keys>,
    /// The stream's tables for which one was created from the columns alone.
    created: Vec<Arc<Table>>,
    /// The fields that were left to a generated column of a table that exists.
    computed: Vec<String>,
    /// How many rows of each table that the load can affect had no parent before it.
    orphans: BTreeMap<String, i64>,
    touched: HashSet<String>,
    /// Of each table that is replaced, by its name in lower case.
    bounds: BTreeMap<String, Bounds>,
    current: String,
    /// The tables that had rows to delete when the lock was taken.
    pub found_rows: Vec<TableName>,
    temporary_indexes: Vec<String>,
    inserter: Option<Inserter>,
    surveys: crate::stored_keys::Surveys,
    counts: Counts,
    /// By the table's name in lower case.
    pub changed: HashMap<String, Changed>,
}

impl Load {
    pub fn begin(
        mut connection: Connection,
        options: WriteOptions,
        zone: Option<Zone>,
        checks_at_end: bool,
        migration: Option<Migration>,
    ) -> Result<Self> {
        zone::register(&connection, zone)?;
        let checks_at_end = checks_at_end || migration.is_some();
        let setup =
            format!("PRAGMA foreign_keys = {}; PRAGMA cache_size = -16384; BEGIN IMMEDIATE", !checks_at_end);
        connection::in_turn(&mut connection, options.wait, |connection| {
            connection.execute_batch(&setup).explained()
        })?;
        connection.set_prepared_statement_cache_capacity(64);
        run_users_sql(&mut connection, &options.pre_sql).context("--pre-sql")?;
        let fires = options.triggers != Some(Triggers::Skip);
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, fires).explained()?;
        Ok(Self {
            connection,
            options,
            checks_at_end,
            migration,
            made: HashMap::new(),
            syncs: BTreeMap::new(),
            created: Vec::new(),
            computed: Vec::new(),
            orphans: BTreeMap::new(),
            touched: HashSet::new(),
            bounds: BTreeMap::new(),
            current: String::new(),
            found_rows: Vec::new(),
            temporary_indexes: Vec::new(),
            inserter: None,
            surveys: HashMap::new(),
            counts: Counts::default(),
            changed: HashMap::new(),
        })
    }

    pub fn entry(&self, name: &str) -> Result<Option<catalog::Entry>> {
        catalog::entry(&self.connection, name)
    }

    pub fn start_table(&mut self, target: &Target) -> Result<()> {
        let name = dialect::own_name(&target.name);
        self.current = name.to_ascii_lowercase();
        let is_first = self.touched.insert(self.current.clone());
        if is_first {
            // The caller's check was made before the lock was taken.
            let matters = self.options.recreate || target.mode.deletes() || target.mode == Mode::Fail;
            if matters && setup::has_rows(&self.connection, &target.name, &self.options)? {
                if target.mode == Mode::Fail {
                    fail!("table {} has rows, and the mode is fail", target.name);
                }
                self.found_rows.push(TableName::bare(&self.current));
            }
            self.watch_foreign_keys(&name)?;
        }
        if is_first && let Some(migration) = &mut self.migration {
            let twins = crate::schema::create(migration, &self.connection, target, &self.options)?;
            self.made.extend(twins.map(|twins| (self.current.clone(), twins)));
        }
        let made = self.made.get(&self.current);
        let setup = Setup::new(
            &self.connection,
            target,
            &self.options,
            is_first && made.is_none(),
            made.map_or(&[], |twins| twins),
        )?;
        if is_first && made.is_none() {
            self.created.extend(setup.creates.then(|| target.table.clone()));
            self.computed.extend(setup.computed.needless(target));
        }
        let target = &setup.target.clone();
        if let Some(bounds) = self.bounds.get_mut(&self.current) {
            bounds.fill(&setup);
        } else if target.mode == Mode::Replace {
            let bounds = Bounds::before_delete(&self.connection, &target.name, &setup, &self.options)?;
            self.bounds.insert(self.current.clone(), bounds);
        }
        for statement in &setup.statements {
            let rows = self
                .connection
                .execute(statement, [])
                .explained()
                .with_context(|| format!("table {}", target.name))?;
            if statement.starts_with("DELETE") {
                self.changed.entry(self.current.clone()).or_default().deleted = Some(rows as u64);
                Bounds::after_delete(&self.connection, target, &self.options)?;
            }
        }
        if setup.statements.iter().any(|statement| statement.starts_with("CREATE")) {
            let is_unbounded = |field: &&Column| {
                field.guessed && field.native.is_none() && field.kind == Type::Decimal(None)
            };
            if let Some(field) = target.table.columns.iter().find(is_unbounded) {
                messages::note(format_args!(
                    "{name}: decimals such as {:?} are stored as exact text; for a numeric column, bound it with cdm-read --type 'COL=decimal(15,2)'",
                    field.name
                ));
            }
        }
        for (field, &at) in target.table.columns.iter().zip(&setup.mapping.columns) {
            if let Some(counter) = field.counter {
                counters::advance(&self.connection, &name, &setup.table.columns[at].name, counter)
                    .with_context(|| format!("table {}", target.name))?;
            }
        }
        let mut inserter = Inserter::new(setup);
        let key = inserter.key_names();
        if target.mode == Mode::Sync && !self.syncs.contains_key(&self.current) {
            let fires = self.options.triggers != Some(Triggers::Skip)
                && !setup::triggers(&self.connection, target)?.is_empty();
            let keys = Keys::new(&self.connection, &name, &inserter, self.syncs.len(), fires)?;
            self.syncs.insert(self.current.clone(), keys);
        }
        if !key.is_empty() && !catalog::is_indexed(&self.connection, &name, &key)? {
            let index = format!("cdm_load_key_{}", self.temporary_indexes.len());
            let create =
                format!("CREATE INDEX {index} ON {} ({})", Sqlite.quote(&name), sql::list(&Sqlite, key));
            self.connection.execute(&create, []).explained()?;
            self.temporary_indexes.push(index);
        }
        inserter.start(&self.connection, &mut self.surveys)?;
        self.inserter = Some(inserter);
        Ok(())
    }

    fn watch_foreign_keys(&mut self, table: &str) -> Result<()> {
        const CHILDREN: &str = "SELECT DISTINCT child.name FROM sqlite_schema AS child, pragma_foreign_key_list(child.name) AS link
            WHERE child.type = 'table' AND child.sql LIKE '%references%'
            AND (link.\"table\" = ?1 COLLATE NOCASE OR child.name = ?1 COLLATE NOCASE)";
        if self.checks_at_end {
            for child in catalog::texts(&self.connection, CHILDREN, [table])? {
                // The migration checks the tables that it has made, once their parents have their indexes.
                if !self.orphans.contains_key(&child) && !self.made.contains_key(&child.to_ascii_lowercase())
                {
                    self.orphans.insert(child.clone(), self.count_orphans(&child)?);
                }
            }
        } else if catalog::parents(&self.connection, table)?
            .iter()
            .any(|parent| parent.eq_ignore_ascii_case(table))
        {
            // A row may come before the row that it refers to.
            self.defer_foreign_keys()?;
        }
        Ok(())
    }

    pub fn defer_foreign_keys(&self) -> Result<()> {
        self.connection.execute_batch("PRAGMA defer_foreign_keys = ON").explained()
    }

    /// The tables that one refers to, in lower case. None if their order does not matter.
    pub fn parents(&self, name: &TableName) -> Result<Vec<String>> {
        let parents = if self.checks_at_end {
            Vec::new()
        } else {
            catalog::parents(&self.connection, &dialect::own_name(name))?
        };
        Ok(parents.iter().map(|parent| parent.to_ascii_lowercase()).collect())
    }

    /// For a table that is synced, until `delete_absent`.
    pub fn note_keys(&mut self, batch: &Batch) -> Result<()> {
        match self.syncs.get_mut(&self.current).zip(self.inserter.as_ref()) {
            Some((keys, inserter)) => keys.note(&self.connection, inserter, batch),
            None => Ok(()),
        }
    }

    /// Deletes the rows whose keys were not noted. `coming` are tables that may not have been started yet.
    pub fn delete_absent(&mut self, coming: &[Target]) -> Result<()> {
        let mut written: Vec<String> = self.touched.iter().cloned().collect();
        written.extend(coming.iter().map(|target| dialect::own_name(&target.name)));
        for (table, keys) in &mut self.syncs {
            if let Some(rows) = keys.make_room(&self.connection, &written)? {
                self.changed.entry(table.clone()).or_default().deleted = Some(rows);
            }
        }
        Ok(())
    }

    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = self.migration.as_ref().map(Migration::report).unwrap_or_default();
        remarks.extend(
            cdm_schema::left_behind(&self.options, &self.created).filter(|_| !self.options.with_schema),
        );
        remarks.extend(Computed::remark(&self.computed));
        remarks
    }

    fn count_orphans(&self, table: &str) -> Result<i64> {
        let count =
            self.connection
                .query_row("SELECT count(*) FROM pragma_foreign_key_check(?1)", [table], |row| row.get(0));
        count.explained().with_context(|| format!("cannot check the foreign keys of {table}"))
    }

    pub fn write(&mut self, batch: &Batch, rejects: &mut Rejects<'_>) -> Result<()> {
        self.note_keys(batch)?;
        let inserter = self.inserter.as_ref().expect("a table is started before it is written");
        let before = self.counts.written;
        inserter.write(&self.connection, batch, &mut self.counts, rejects)?;
        let has_rejects = self.counts.written - before < batch.len() as u64;
        if has_rejects && self.syncs.get(&self.current).is_some_and(|keys| keys.has_stand_ins) {
            return Err(cdm_rows::keys::holder_rejected(&self.current));
        }
        let totals = self.changed.entry(self.current.clone()).or_default().merged.get_or_insert_default();
        totals.iter_mut().zip(&inserter.stored).for_each(|(total, rows)| *total += rows.take());
        if let Some(bounds) = self.bounds.get_mut(&self.current) {
            bounds.added += self.counts.written - before;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<Counts> {
        self.delete_absent(&[])?;
        for index in &self.temporary_indexes {
            self.connection.execute(&format!("DROP INDEX {index}"), []).explained()?;
        }
        if let Some(migration) = &mut self.migration {
            migration.finish(&mut Definitions(&self.connection), false)?;
            migration.publish(&mut Definitions(&self.connection))?;
        }
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, true).explained()?;
        // What does not hold yet, --post-sql may mend.
        let mut unmet = Vec::new();
        for bounds in self.bounds.values() {
            if bounds.check(&self.connection, &self.options)?.is_err() {
                unmet.push(bounds);
            }
        }
        run_users_sql(&mut self.connection, &self.options.post_sql).context("--post-sql")?;
        for bounds in unmet {
            bounds.check(&self.connection, &self.options)??;
        }
        for (table, before) in &self.orphans {
            let is_there = catalog::entry(&self.connection, table)?.is_some();
            let more = if is_there { self.count_orphans(table)? - before } else { 0 };
            if more > 0 {
                fail!(
                    "the write would leave {} of {table} without the parent that a foreign key requires; \
                     write both tables in one stream, or use --mode upsert",
                    count(more as u64, "row")
                );
            }
        }
        Ok(self.counts)
    }

    pub fn note_copies(&self, job: &str) -> Result<()> {
        let start = cdm_rows::apply::Applied::default();
        self.touched.iter().try_for_each(|table| apply::keep_position(&self.connection, job, table, &start))
    }

    pub fn commit(self) -> Result<()> {
        match self.connection.execute_batch("COMMIT") {
            Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::ConstraintViolation) => {
                fail!(
                    "FOREIGN KEY constraint failed: in tables that refer to themselves or each other, a row has no parent"
                )
            }
            outcome => outcome.explained(),
        }
    }
}

fn run_users_sql(connection: &mut Connection, scripts: &[String]) -> Result<()> {
    let keep_transaction = |context: AuthContext<'_>| match context.action {
        AuthAction::Transaction { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    };
    connection.authorizer(Some(keep_transaction)).explained()?;
    match scripts.iter().try_for_each(|script| connection.execute_batch(script)) {
        Err(error)
            if error.sqlite_error_code() == Some(rusqlite::ErrorCode::AuthorizationForStatementDenied) =>
        {
            fail!("it runs inside the load's transaction, and cannot begin or end one")
        }
        outcome => outcome.explained()?,
    }
    connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>).explained()
}
