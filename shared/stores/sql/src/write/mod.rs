//! Writes any number of tables in one commit.
//!
//! Rows that only add to a table are bulk-loaded straight into it, inside the transaction. All
//! others wait in a staging table, and are merged once the stream is known to be whole.

mod apply;
mod bounds;
mod chunk;
mod commit;
mod dialect;
mod distinct_keys;
mod encode;
mod existing;
mod foreign_keys;
mod isolate;
mod keys;
mod lanes;
mod load;
mod merge;
mod moves;
mod obvious;
mod pool;
mod schema;
mod seen;
mod sequences;
mod staging;
mod stand_in;
mod start;
mod sync;
mod turns;
mod unseen;
mod views;
mod widen;
mod worker;
mod writer;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cdm_base::{Context, Result, fail, usage};
use cdm_rows::apply::{Applied, Applier};
use cdm_rows::{Changed, Counts, Preview, Rejects, RowSink, TableName, Target, Triggers, WriteOptions};
use cdm_schema::Migration;
use cdm_stream::{Batch, Table};

pub use apply::{ChangeDialect, Compared};
use apply::{ServerApplier, positions};
use bounds::Bounds;
use chunk::Chunk;
pub use dialect::WriteDialect;
use encode::Encoder;
use existing::Condition;
use lanes::Lanes;
use load::{Change, Load};
pub use obvious::Obvious;
use pool::{Pool, Via};
use seen::Seen;
use turns::Turn;
pub use widen::{beyond, wider};
pub use writer::{
    Access, Attempted, Claim, Codec, Existing, ForeignKey, FreshLoad, Located, Numbered, Referrer, Slot,
    Trigger, Unseen, Writer,
};

/// The memory of the chunks that are under way together. Each costs a few round trips.
const CHUNK_BYTES: usize = 8 << 20;
const LEAST_CHUNK_BYTES: usize = 1 << 20;

pub struct ServerSink<W: Writer> {
    pool: Pool<W>,
    options: WriteOptions,
    condition: Condition,
    workers: usize,
    lanes: Lanes,
    has_begun: bool,
    /// Or there is none.
    has_run_pre_sql: bool,
    loads: Vec<Load<W>>,
    /// By each spelling of a name that has come. The other maps go by the server's own.
    places: HashMap<TableName, Located>,
    turns: HashMap<TableName, Turn>,
    /// The claims of the main connection, by key.
    held: HashMap<u64, Access>,
    /// What `check` has found, for a table of the stream that has yet to come.
    checked: HashMap<TableName, (Arc<Table>, Load<W>)>,
    seen: HashMap<TableName, Seen<W>>,
    /// See [`Writer::keep_referrers`].
    keeps_referrers: bool,
    /// See [`Writer::create_fresh`].
    has_fresh_tables: bool,
    /// Positions in `loads`.
    known: HashMap<TableName, usize>,
    /// The tables that had rows to delete when a turn at the merge came.
    found_rows: Vec<TableName>,
    /// By position in `loads`, what does not hold yet, and is left for `--post-sql` to mend.
    unmet: Vec<(usize, Bounds)>,
    /// Of the triggers that are off while the staging tables are merged.
    switches: Vec<[String; 2]>,
    migration: Option<Migration>,
    /// The old tables that `--with-schema --recreate` has dropped.
    cleared: HashSet<TableName>,
    /// The stream's tables for which one was created from the columns alone.
    created: Vec<Arc<Table>>,
    /// The fields that were left to a generated column of a table that exists.
    computed: Vec<String>,
    /// By position in `loads`.
    changed: HashMap<usize, Changed>,
    encoder: Option<Encoder>,
    chunk: Chunk,
    records: u64,
    rejected: u64,
}

impl<W: Writer> ServerSink<W> {
    /// Where to look at tables. If DDL must come from another connection, the main connection must not lock them early.
    const CATALOG: Via = if W::DDL_COMMITS { Via::Autocommit } else { Via::Main };

    pub fn open(settings: W::Settings, options: WriteOptions) -> Result<Self> {
        if let Some(word) = options.pre_sql.iter().find_map(|sql| W::ends_transaction(sql)) {
            usage!(
                "--pre-sql cannot hold {word}, which would commit, so that a failure could not undo it; \
                 to empty a table, use --mode replace or DELETE"
            );
        }
        if W::DDL_COMMITS && options.recreate && !options.pre_sql.is_empty() {
            usage!("this server cannot run --pre-sql and --recreate in one transaction");
        }
        let workers = options.parallel.unwrap_or(1).max(1);
        let mut sink = Self {
            migration: Migration::new(&options)?,
            cleared: HashSet::new(),
            created: Vec::new(),
            computed: Vec::new(),
            pool: Pool::open(settings, workers)?,
            condition: Condition { typed: options.replace_where.clone(), ..Condition::default() },
            has_run_pre_sql: options.pre_sql.is_empty(),
            options,
            workers,
            lanes: Lanes::default(),
            has_begun: false,
            loads: Vec::new(),
            places: HashMap::new(),
            turns: HashMap::new(),
            held: HashMap::new(),
            checked: HashMap::new(),
            seen: HashMap::new(),
            keeps_referrers: false,
            has_fresh_tables: false,
            known: HashMap::new(),
            found_rows: Vec::new(),
            unmet: Vec::new(),
            switches: Vec::new(),
            changed: HashMap::new(),
            encoder: None,
            chunk: Chunk::default(),
            records: 0,
            rejected: 0,
        };
        sink.respell_statements()?;
        Ok(sink)
    }

    fn begin(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_begun, true) || self.options.dry_run {
            return Ok(());
        }
        let main = self.pool.get(Via::Main)?;
        if let Some(statement) = W::STABLE_READS.filter(|_| self.options.replace_where.is_some()) {
            main.defer(statement)?;
        }
        main.execute(W::BEGIN)
    }

    /// Begins, with `--pre-sql`. Where the transaction cannot hold DDL, nothing depends on that until
    /// the merge, and it waits until then.
    fn begin_with_pre_sql(&mut self) -> Result<()> {
        self.begin()?;
        if W::DDL_COMMITS || self.options.dry_run || self.has_run_pre_sql {
            return Ok(());
        }
        // It may create tables, or change the search path.
        self.places.clear();
        self.run_pre_sql()
    }

    fn add_late_keys(&mut self) -> Result<()> {
        let keys = self.loads.iter_mut().filter_map(|load| load.late_key.take());
        let statements: Vec<String> = keys.map(|(_, statement)| statement).collect();
        if statements.is_empty() {
            return Ok(());
        }
        self.pool.get(Via::Main)?.execute(&statements.join("; ")).context("adding the keys")
    }

    /// Where DDL commits, all lanes may have a chunk at once.
    fn chunk_bytes(&self) -> usize {
        let lanes = self.lanes.count.filter(|_| W::DDL_COMMITS).unwrap_or(1);
        LEAST_CHUNK_BYTES.max(CHUNK_BYTES / self.workers.max(lanes))
    }

    /// Takes the rows so far, and says which connection they go by.
    fn take_chunk(&mut self) -> Result<Option<(Via, Chunk)>> {
        let Some(encoder) = self.encoder.as_ref().filter(|_| !self.chunk.batches.is_empty()) else {
            return Ok(None);
        };
        let (index, mut chunk) = (encoder.load, std::mem::take(&mut self.chunk));
        let load = &mut self.loads[index];
        chunk.check_key(&mut load.late_key);
        let via = match &load.staging {
            Some(staging) => staging.via,
            None if load.via == Via::Main => self.main_or_lane(index, &mut chunk)?,
            None => self.lane(index, &chunk)?,
        };
        Ok(Some((via, chunk)))
    }
}

impl<W: Writer> RowSink for ServerSink<W> {
    fn stored_name(&mut self, name: &TableName) -> Result<TableName> {
        match self.place(name) {
            Ok(place) => Ok(place.name),
            // --pre-sql may yet give it a place.
            Err(error) if !error.is_temporary() && !self.options.pre_sql.is_empty() => Ok(name.clone()),
            Err(error) => Err(error),
        }
    }

    fn announce(&mut self, targets: &[Target]) -> Result<()> {
        self.announce_all(targets)
    }

    fn claim(&mut self, targets: &[Target]) -> Result<()> {
        self.begin()?;
        // The row locks of --pre-sql must not hold up the run whose turn it is.
        let located: Vec<Target> =
            targets.iter().filter(|target| self.places.contains_key(&target.name)).cloned().collect();
        self.take_turns(&located)?;
        self.begin_with_pre_sql()?;
        self.locate_unknown(targets)?;
        self.take_turns(targets)?;
        self.look_at(targets)?;
        self.look_ahead(targets)
    }

    fn columns(&mut self, target: &Target) -> Result<Option<Table>> {
        self.existing_columns(target)
    }

    fn unique_keys(&mut self, name: &TableName) -> Result<Vec<Vec<String>>> {
        let name = self.place(name)?.name;
        let existing = self.pool.get(Self::CATALOG)?.inspect(&name)?;
        Ok(existing.and_then(|existing| existing.unique).unwrap_or_default())
    }

    fn referenced_keys(&mut self, name: &TableName) -> Result<Vec<Vec<String>>> {
        let (name, catalog) = (self.place(name)?.name, self.pool.get(Self::CATALOG)?);
        let Some(table) = catalog.inspect(&name)? else { return Ok(Vec::new()) };
        let referenced = moves::referenced_columns(catalog, &name, &table.referrers)?;
        let mut keys = table.unique.unwrap_or_default();
        keys.retain(|key| key.iter().all(|column| referenced.contains(column)));
        Ok(keys)
    }

    fn triggers(&mut self, target: &Target) -> Result<Vec<String>> {
        let name = self.place(&target.name)?.name;
        let triggers = match self.seen.get_mut(&name).and_then(|seen| seen.triggers.take()) {
            Some(triggers) => triggers,
            None => self.pool.get(Self::CATALOG)?.triggers(&name, target.events())?,
        };
        for trigger in triggers.iter().filter(|_| self.options.triggers == Some(Triggers::Skip)) {
            let Some(switch) = &trigger.switch else {
                fail!(
                    "this server cannot skip trigger {} on {name}; drop it for the load and create it again, or give --triggers run",
                    trigger.name
                )
            };
            self.switches.push(switch.clone());
        }
        Ok(triggers.into_iter().map(|trigger| trigger.name).collect())
    }

    fn check(&mut self, target: &Target) -> Result<()> {
        let mut load = self.survey(target)?;
        let (fields, mapping) = load.map(target, &self.options)?;
        load.new_slots(self.pool.get(Self::CATALOG)?, &fields, &mapping, &self.options)?;
        self.check_cascades(&load, |name| self.turns.contains_key(name))?;
        self.checked.insert(load.name.clone(), (target.table.clone(), load));
        Ok(())
    }

    fn exists(&mut self, name: &TableName) -> Result<bool> {
        self.begin_with_pre_sql()?;
        match self.places.get(name).filter(|place| self.seen.contains_key(&place.name)) {
            Some(place) => Ok(place.version.is_some()),
            None => Ok(self.locate(name)?.version.is_some()),
        }
    }

    fn has_rows(&mut self, name: &TableName) -> Result<bool> {
        if !self.exists(name)? {
            return Ok(false);
        }
        let name = self.place(name)?.name;
        if let Some(has_rows) = self.seen.get_mut(&name).and_then(|seen| seen.has_rows.take()) {
            return Ok(has_rows);
        }
        let is_undone = self.must_leave_no_lock(&name);
        seen::has_rows(self.pool.get(Self::CATALOG)?, &name, &self.options, is_undone)
    }

    fn plan(&mut self, target: &Target) -> Result<Preview> {
        if self.has_no_table(target)? {
            return Ok(Preview::default());
        }
        let mut load = self.survey(target)?;
        self.warn_of_cascade(&load);
        self.note_change(&load, target);
        let (fields, mapping) = load.map(target, &self.options)?;
        let lossy = |load: &Load<W>| load.lossy(&fields, &mapping);
        if load.change != Change::None && self.is_defined(target) {
            return Ok(Preview { statements: self.defined_script(&mut load, target)?, lossy: lossy(&load) });
        }
        let catalog = self.pool.get(Self::CATALOG)?;
        load.add_slots(load.new_slots(catalog, &fields, &mapping, &self.options)?);
        let mut statements = Vec::new();
        if load.change == Change::Recreate {
            statements.push(format!("DROP TABLE {}", catalog.table(&load.name)));
        }
        if load.change != Change::None {
            statements.extend(load.creation(catalog)?);
        }
        for slot in load.widened.iter().map(|widened| &load.slots[widened.slot]) {
            statements.push(catalog.change_type(&load.name, &slot.column.name, &slot.sql_type)?);
        }
        statements.extend(load.additions(catalog));
        if load.deletes() {
            statements.push(load.delete(catalog, &self.options));
        }
        Ok(Preview { statements, lossy: lossy(&load) })
    }

    fn plan_closing(&mut self) -> Result<Vec<String>> {
        self.closing_script()
    }

    fn start_table(&mut self, target: &Target) -> Result<()> {
        self.begin_with_pre_sql()?;
        if let Some((via, chunk)) = self.take_chunk()? {
            self.pool.send_quietly(via, chunk)?;
        }
        let previous = self.encoder.take().map(|encoder| encoder.load);
        if let Some(previous) = previous {
            self.leave_stand_in(previous, Some(target))?;
        }
        if self.has_no_table(target)? {
            return Ok(());
        }
        let index = self.load(target)?;
        if let Some(previous) = previous.filter(|&previous| previous != index) {
            self.loads[previous].forget_keys();
        }
        let (target, mapping) = self.loads[index].map(target, &self.options)?;
        if !mapping.added.is_empty() {
            self.take_back(index)?;
            let slots = self.loads[index].new_slots(
                self.pool.get(Self::CATALOG)?,
                &target,
                &mapping,
                &self.options,
            )?;
            self.loads[index].add_slots(slots);
            self.add_columns(index)?;
        }
        let (load, dialect) = (&mut self.loads[index], self.pool.get(Via::Main)?);
        let spelling = load.loose_keys.add(dialect, &load.slots, &load.merge_key, &target.table, &mapping);
        self.encoder = Some(Encoder::new(index, load, mapping, spelling, dialect));
        Ok(())
    }

    fn write(&mut self, batch: &Batch, rejects: &mut Rejects<'_>) -> Result<()> {
        self.records += batch.len() as u64;
        let Some(encoder) = &self.encoder else {
            self.rejected += batch.len() as u64;
            let reason =
                "the table does not exist, and the stream names no columns for it; see --add-columns";
            return batch.records().try_for_each(|record| rejects(record.reject(reason)));
        };
        let mut rejected = 0;
        let mut counted = |reject| {
            rejected += 1;
            rejects(reject)
        };
        encoder.encode(&mut self.loads[encoder.load], batch, &mut self.chunk, &mut counted)?;
        if self.chunk.bytes >= self.chunk_bytes()
            && let Some((via, chunk)) = self.take_chunk()?
        {
            self.pool.send(via, chunk, &mut counted)?;
        }
        self.rejected += rejected;
        Ok(())
    }

    fn finish(&mut self, rejects: &mut Rejects<'_>) -> Result<Counts> {
        self.begin_with_pre_sql()?;
        let mut rejected = self.rejected;
        let mut counted = |reject| {
            rejected += 1;
            rejects(reject)
        };
        if let Some((via, chunk)) = self.take_chunk()? {
            self.pool.send(via, chunk, &mut counted)?;
        }
        if let Some(last) = self.encoder.as_ref().map(|encoder| encoder.load) {
            self.leave_stand_in(last, None)?;
        }
        self.pool.settle(&mut counted)?;
        if self.has_fresh_tables && rejected > 0 {
            fail!("a record was rejected, which this job does not allow");
        }
        self.add_late_keys()?;
        self.adopt_stand_ins()?;
        let skipped = self.apply(&mut |reject| {
            rejected += 1;
            rejects(reject)
        })?;
        self.finish_schema()?;
        Ok(Counts { written: self.records - rejected - skipped, skipped })
    }

    fn changed(&self, name: &TableName) -> Changed {
        let index = self.places.get(name).and_then(|place| self.known.get(&place.name));
        index.and_then(|index| self.changed.get(index)).copied().unwrap_or_default()
    }

    fn found_rows(&self) -> Vec<TableName> {
        self.found_rows.clone()
    }

    fn commit(&mut self) -> Result<()> {
        self.commit_all()
    }

    fn is_copy_of(&mut self, job: &str, name: &TableName) -> Result<bool> {
        let place = self.place(name)?;
        let catalog = self.pool.get(Self::CATALOG)?;
        // The main connection could not read a table that is younger than its snapshot.
        if W::DDL_COMMITS && !place.lacks_schema && !self.options.dry_run {
            positions::create(catalog, &place.name, self.options.wait)?;
        }
        Ok(place.version.is_some() && positions::has(catalog, job, &place.name)?)
    }

    fn note_copies(&mut self, job: &str) -> Result<()> {
        for load in &self.loads {
            positions::create(self.pool.get(Self::CATALOG)?, &load.name, self.options.wait)?;
            let is_there = positions::has(self.pool.get(Self::CATALOG)?, job, &load.name)?;
            let main = self.pool.get(Via::Main)?;
            main.execute(&positions::write(main, job, &load.name, &Applied::default(), is_there))?;
        }
        Ok(())
    }

    fn into_applier(mut self: Box<Self>, job: &str) -> Result<Option<Box<dyn Applier>>> {
        self.renew_referrers()?;
        Ok(Some(Box::new(ServerApplier::new(self.pool, self.options, job))))
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = self.migration.as_ref().map(Migration::report).unwrap_or_default();
        remarks.extend(
            cdm_schema::left_behind(&self.options, &self.created).filter(|_| !self.options.with_schema),
        );
        remarks.extend(cdm_rows::Computed::remark(&self.computed));
        remarks
    }

    fn undo(&mut self) -> Option<String> {
        self.pool.close()
    }
}
