//! Gives a target the source's schema, around the load of its rows.
//!
//! Calls come as `announce`*, (`create` or `keep`)*, `finish`, `publish`.

mod constraints;
mod early;
mod tables;

use std::collections::{BTreeMap, HashMap, HashSet};

use cdm_base::{Result, fail, usage};
use cdm_rows::{TableName, Target, WriteOptions};

use crate::follow::{Followed, Follower};
use crate::objects::{self, Plan};
use crate::steps::Runner;
use crate::{Definer, Kind, Label, NewIndex, NewTable, Outcome, Schema, Stage, Step, Work, report};

pub use tables::Created;

pub struct Migration {
    follower: Follower,
    runner: Runner,
    recreates: bool,
    has_begun: bool,
    /// Those that it has asked for.
    schemas: HashSet<String>,
    /// By position in the schema.
    made: BTreeMap<usize, NewTable>,
    /// What waits for the rows.
    steps: Vec<Step>,
    /// By table, the indexes that could be built ahead of `finish`, each with its position in `steps`.
    early: HashMap<TableName, Vec<(usize, NewIndex)>>,
    /// What is carried in part, and what it lacks.
    remarks: Vec<(Label, String)>,
}

impl Migration {
    /// `None` without `--with-schema`.
    pub fn new(options: &WriteOptions) -> Result<Option<Self>> {
        if !options.with_schema {
            return Ok(None);
        }
        let Some(line) = &options.schema else {
            fail!(
                "--with-schema needs tables that were read from a SQL database, and the stream has no schema"
            )
        };
        let schema = Schema::decode(line)?;
        let labels = report::labels(&schema);
        for word in &options.leave_out {
            if Kind::all().all(|kind| kind.flag() != *word)
                && !labels.iter().any(|label| label.is_called(word))
            {
                let known: Vec<String> =
                    labels.iter().map(Label::path).chain(Kind::all().map(Kind::flag)).collect();
                let hint = cdm_base::names::hint(word, known.iter().map(String::as_str));
                usage!("--leave-out: the source has nothing called {word:?}{hint}");
            }
        }
        let mut runner = Runner::default();
        (runner.leave_out, runner.script) = (options.leave_out.clone(), options.dry_run.then(Vec::new));
        Ok(Some(Self {
            follower: Follower {
                tables: vec![None; schema.tables.len()],
                schema,
                home: None,
                missing: Vec::new(),
            },
            runner,
            recreates: options.recreate,
            has_begun: false,
            schemas: HashSet::new(),
            made: BTreeMap::new(),
            steps: Vec::new(),
            early: HashMap::new(),
            remarks: Vec::new(),
        }))
    }

    /// Notes that a table of the stream goes to `name`. It may be told again, with other fields.
    pub fn announce(&mut self, target: &Target, name: &TableName) -> Result<()> {
        let Follower { schema, tables, home, .. } = &mut self.follower;
        let Some(at) = schema.position(&target.table) else { return Ok(()) };
        let mut others = tables.iter().enumerate().filter(|(other, _)| *other != at);
        if others.any(|(_, other)| other.as_ref().is_some_and(|other| other.name == *name)) {
            usage!(
                "--with-schema cannot give table {name} the definitions of several; leave --table out, or put ${{tableName}} in it"
            );
        }
        if !self.made.contains_key(&at) {
            tables[at] = Some(Followed::new(target, name, &schema.tables[at]));
        }
        if home.is_none() && schema.tables[at].name.schema.is_none() {
            home.clone_from(&name.schema);
            self.runner.home.clone_from(home);
        }
        Ok(())
    }

    /// Whether the source has said more of the table than its columns.
    pub fn defines(&self, target: &Target) -> bool {
        self.follower.schema.position(&target.table).is_some()
    }

    pub fn goes_to(&self, name: &TableName) -> bool {
        self.follower.tables.iter().flatten().any(|table| table.name == *name)
    }

    pub fn has_made(&self, target: &Target) -> bool {
        self.follower.schema.position(&target.table).is_some_and(|at| self.made.contains_key(&at))
    }

    pub fn create_schema(&mut self, server: &mut dyn Definer, name: &str) -> Result<()> {
        if !self.schemas.insert(name.into()) {
            return Ok(());
        }
        // The home may be this very schema.
        let home = self.runner.home.take();
        let create = format!("CREATE SCHEMA {}", server.quote(name));
        let outcome = self.runner.define(server, None, &[create]);
        self.runner.home = home;
        match outcome? {
            Outcome::Done if !server.abilities().ddl_is_undone => {
                self.runner.undo.push(format!("DROP SCHEMA IF EXISTS {}", server.quote(name)));
            }
            Outcome::Done | Outcome::Taken(_) => {}
            Outcome::Missing(error) | Outcome::Violated(error) | Outcome::Refused(error) => {
                return Err(error.context(format_args!("creating schema {name}")));
            }
        }
        Ok(())
    }

    /// Notes a table that exists, and is loaded as it is.
    pub fn keep(&mut self, name: &TableName) {
        let label = Label { kind: Kind::Table, name: name.name.clone(), ..Label::default() };
        if !self.runner.kept.contains(&label) {
            self.runner.kept.push(label);
        }
    }

    /// For `--recreate` in a transaction: drops `tables` by `drop`, and the objects that will be made anew.
    pub fn clear(&mut self, server: &mut dyn Definer, drop: &[String]) -> Result<()> {
        let drops = |is_early: bool, migration: &Self, server: &dyn Definer| {
            let objects = migration.follower.schema.objects.iter().rev().filter(|object| {
                (object.stage == Stage::Early) == is_early
                    && !migration.has_begun
                    && !migration.runner.leave_out.iter().any(|word| objects::label(object).is_called(word))
            });
            objects
                .filter_map(|object| objects::drop(&migration.follower, server, object))
                .collect::<Vec<_>>()
        };
        let (late, early) = (drops(false, self, server), drops(true, self, server));
        self.drop_all(server, late)?;
        if let Some(error) = self.runner.define(server, None, drop)?.error() {
            return Err(error.context("--recreate"));
        }
        self.drop_all(server, early)
    }

    /// One may have to wait for another. What something else needs stays, and is later reported as kept.
    fn drop_all(&mut self, server: &mut dyn Definer, mut drops: Vec<String>) -> Result<()> {
        loop {
            let before = drops.len();
            for drop in std::mem::take(&mut drops) {
                if self.runner.define(server, None, std::slice::from_ref(&drop))?.error().is_some() {
                    drops.push(drop);
                }
            }
            if drops.len() == before {
                return Ok(());
            }
        }
    }

    /// Creates what tables may need.
    fn begin(&mut self, server: &mut dyn Definer) -> Result<()> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        let Follower { schema, home, .. } = &self.follower;
        if let Some(home) = home.as_ref().filter(|_| *home == schema.home && !schema.extras.is_empty())
            && server.system() == schema.system
            && server.is_unused(home)?
        {
            self.runner.add_extras(schema.extras.clone());
        }
        let mut steps = self.objects(server, |object| object.stage == Stage::Early)?;
        for step in steps.iter_mut().filter(|step| step.label.kind == Kind::Schema) {
            // It was made for a table, and still lacks its owner and its privileges.
            if !self.schemas.insert(step.label.name.clone()) {
                step.work = Work::Statements(Vec::new());
            }
        }
        self.runner.run(server, steps)
    }

    fn objects(
        &mut self,
        server: &mut dyn Definer,
        is_due: impl Fn(&crate::Object) -> bool,
    ) -> Result<Vec<Step>> {
        let plan = Plan { made: &self.made, recreates: self.recreates };
        plan.steps(&mut self.follower, &mut self.runner, server, is_due)
    }

    /// After the rows, and while the tables still have the names that they were built under.
    ///
    /// With `keys_wait`, foreign keys and checks are left to `publish`: they would meet the names or
    /// the locks of tables that are still in use.
    pub fn finish(&mut self, server: &mut dyn Definer, keys_wait: bool) -> Result<()> {
        self.begin(server)?;
        self.note_shared_sequences();
        let mut steps = self.objects(server, |object| {
            matches!(object.stage, Stage::Loaded | Stage::Indexes | Stage::Constraints)
        })?;
        steps.append(&mut self.steps);
        steps.extend(self.constraints(server, keys_wait)?);
        let is_due = |step: &Step| step.stage != Stage::Late;
        let (due, late) = steps.into_iter().partition(is_due);
        self.steps = late;
        self.runner.run(server, due)
    }

    /// Once the tables have their own names: views, functions, triggers and privileges.
    pub fn publish(&mut self, server: &mut dyn Definer) -> Result<()> {
        let mut steps = std::mem::take(&mut self.steps);
        steps.extend(self.objects(server, |object| object.stage >= Stage::Late)?);
        self.runner.run(server, steps)?;
        self.runner.settle(server)
    }

    /// The statements that take back the DDL since the last call, where the transaction will not.
    pub fn take_undo(&mut self) -> Vec<String> {
        std::mem::take(&mut self.runner.undo)
    }

    /// In a dry run, the statements since the last call.
    pub fn take_script(&mut self) -> Vec<String> {
        self.runner.script.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// A message for each part of the schema that the target did not get.
    pub fn report(&self) -> Vec<String> {
        report::not_carried(&self.runner.not_carried, &self.remarks, &self.runner.kept)
    }
}
