//! Fills large new tables side by side, where the transaction holds DDL.
//!
//! No other connection can see such a table, so it stays empty, and keeps its names. A lane fills a stand-in, a scratch
//! table with the same columns, and builds its indexes while the stream goes on to the next table. At the end the
//! transaction puts the stand-in in the table's place. It does so sooner if rows come that need the table itself.

use cdm_base::{Context, Result, interrupt};
use cdm_rows::{TableName, Target};
use cdm_stage::messages;

use super::ServerSink;
use super::chunk::Chunk;
use super::load::Change;
use super::pool::Via;
use crate::Writer;

pub struct StandIn {
    name: TableName,
    lane: Via,
    /// The lane's transaction has ended, or is about to.
    is_closed: bool,
}

impl<W: Writer> ServerSink<W> {
    /// The connection for a chunk of the table at `index`, which the main connection writes or has created.
    pub(super) fn main_or_lane(&mut self, index: usize, chunk: &mut Chunk) -> Result<Via> {
        let load = &mut self.loads[index];
        // A stand-in has neither defaults nor, while it takes rows, a key.
        let fits = !chunk.adds_key() && chunk.always_fills(|at| load.slots[at].has_default);
        let is_empty = !std::mem::replace(&mut load.has_had_rows, true) && load.change == Change::Create;
        if is_empty && chunk.bytes >= self.chunk_bytes() {
            if fits && self.wants_stand_in(index) {
                self.loads[index].stand_in = self.open_stand_in(index)?;
            }
            if self.loads[index].stand_in.is_none() && self.options.first_reject_is_final {
                self.has_fresh_tables = true;
                self.pool.get(Via::Main)?.make_fresh(&self.loads[index].name)?;
            }
        }
        let load = &self.loads[index];
        if let Some(stand_in) = load.stand_in.as_ref().filter(|stand_in| fits && !stand_in.is_closed) {
            chunk.redirect(self.pool.get(Via::Main)?.table(&stand_in.name), &stand_in.name, &load.name);
            return Ok(stand_in.lane);
        }
        self.take_back(index).map(|()| Via::Main)
    }

    fn wants_stand_in(&self, index: usize) -> bool {
        let (load, options) = (&self.loads[index], &self.options);
        let has_indexes = load.late_key.is_some()
            || self.migration.as_ref().is_some_and(|migration| migration.can_index_early(&load.name));
        let has_company =
            self.loads.len() < self.turns.len() || self.loads.iter().any(|load| load.stand_in.is_some());
        // A trigger of an old table could look at a new one, and --pre-sql could change how tables are made.
        let is_new = |name: &TableName| {
            self.cleared.contains(name) || self.places.get(name).is_some_and(|place| place.version.is_none())
        };
        let is_alone =
            options.tables_are_known && options.pre_sql.is_empty() && self.turns.keys().all(is_new);
        has_indexes && has_company && is_alone && !load.place.lacks_schema
    }

    /// `None` if the table must do without.
    fn open_stand_in(&mut self, index: usize) -> Result<Option<StandIn>> {
        let count = self.lane_count()?;
        if count == 1 {
            return Ok(None);
        }
        let table = self.loads[index].name.clone();
        let name = self.pool.scratch_name(table.schema.clone());
        let idle = (0..count).find(|&lane| !self.pool.is_busy(lane));
        self.lanes.last = idle.unwrap_or((self.lanes.last + 1) % count);
        let lane = Via::Lane(self.lanes.last);
        if let Some(creation) = self.pool.get(Via::Main)?.design_stand_in(&table, &name)?
            && self.open_lane()?
        {
            let connection = self.pool.get(lane)?;
            connection.execute(W::BEGIN)?;
            let created = if self.options.first_reject_is_final {
                self.has_fresh_tables = true;
                connection.create_fresh(&name, &[creation])
            } else {
                connection.execute(&creation)
            };
            let Err(error) = created else {
                messages::verbose(format_args!("loading {table} on a further connection"));
                return Ok(Some(StandIn { name, lane, is_closed: false }));
            };
            interrupt::check()?;
            connection.execute("ROLLBACK")?;
            messages::verbose(format_args!("loading {table} on the main connection: {error}"));
        }
        self.pool.scratch.pop();
        Ok(None)
    }

    /// Unless `next` is that table again, has the lane of the table at `index` build its indexes and commit.
    pub(super) fn leave_stand_in(&mut self, index: usize, next: Option<&Target>) -> Result<()> {
        if self.loads[index].stand_in.is_none() {
            return Ok(());
        }
        if let Some(next) = next
            && self.place(&next.name)?.name == self.loads[index].name
        {
            return Ok(());
        }
        let load = &mut self.loads[index];
        let Some(stand_in) = load.stand_in.as_mut().filter(|stand_in| !stand_in.is_closed) else {
            return Ok(());
        };
        stand_in.is_closed = true;
        let main = self.pool.get(Via::Main)?;
        let key =
            load.late_key.as_ref().and_then(|_| main.add_key(&stand_in.name, &load.slots, &load.primary_key));
        let (home, indexes) = match &self.migration {
            Some(migration) => migration.early_indexes(main, &load.name, &stand_in.name),
            None => Default::default(),
        };
        self.pool.start(stand_in.lane, move |lane| {
            if let Some(key) = key {
                lane.execute(&key).context("adding the keys")?;
            }
            for statements in indexes {
                // One that is refused is tried again in its turn, which knows what to make of that.
                lane.define(home.as_deref(), &statements)?;
            }
            lane.execute("COMMIT")
        })
    }

    /// Gives a table the rows of its stand-in, if it has one, so that it can go on as if it never had.
    pub(super) fn take_back(&mut self, index: usize) -> Result<()> {
        let Some(StandIn { name, lane, is_closed }) = self.loads[index].stand_in.take() else {
            return Ok(());
        };
        let connection = self.pool.get(lane)?;
        if is_closed {
            // Tables that come in pieces would each be indexed twice.
            self.lanes.count = Some(1);
        } else {
            connection.execute("COMMIT")?;
        }
        self.pool.get(Via::Main)?.adopt_stand_in(&self.loads[index].name, &name, false).map(drop)
    }

    /// Once the lanes are done, and the tables have their late keys.
    pub(super) fn adopt_stand_ins(&mut self) -> Result<()> {
        for load in &mut self.loads {
            let Some(StandIn { name, .. }) = load.stand_in.take() else { continue };
            let main = self.pool.get(Via::Main)?;
            let indexes = main
                .adopt_stand_in(&load.name, &name, true)
                .with_context(|| format!("table {}", load.name))?;
            if let Some(migration) = &mut self.migration {
                migration.adopt_indexes(main, &load.name, &name, &indexes);
            }
        }
        Ok(())
    }
}
