//! The connections of one write, and the scratch tables that it must remove.

use std::collections::HashSet;

use cdm_base::{Kind, Result, fail};
use cdm_rows::{Rejects, TableName};
use cdm_stage::messages;
use cdm_stream::Reject;

use super::chunk::Chunk;
use super::isolate::Undo;
use super::turns;
use super::worker::Worker;
use crate::{Access, Writer, scratch};

const DROPS_AT_ONCE: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Via {
    /// The connection whose transaction is the write's one commit.
    Main,
    /// The first of the other connections, whose work is committed as it goes.
    Autocommit,
    /// The other connections, in turn.
    Workers,
    /// One of the other connections, from 0.
    Lane(usize),
}

pub struct Pool<W: Writer> {
    settings: W::Settings,
    /// The main one comes first.
    connections: Vec<Worker<W>>,
    workers: usize,
    turn: usize,
    /// Rejects that came up while there was nobody to give them to.
    held: Vec<Reject>,
    owner: u64,
    names_used: usize,
    swept: HashSet<String>,
    /// Dropped at the end, whatever the outcome.
    pub scratch: Vec<TableName>,
    /// Takes back DDL that committed by itself. Run last to first after a failure.
    pub undo: Vec<String>,
    /// Created ahead of the commit, for all shards. Dropped after a failure, unless another has used them.
    pub created: Vec<TableName>,
    /// The tables in use that the main connection may have written to.
    pub touched: Vec<TableName>,
    /// Ends the main connection's claims, once all is committed or undone.
    pub release: Vec<String>,
    pub has_committed: bool,
}

impl<W: Writer> Pool<W> {
    pub fn open(settings: W::Settings, workers: usize) -> Result<Self> {
        Ok(Self {
            connections: vec![Worker::new(W::connect(&settings)?, Undo::Savepoint)],
            settings,
            workers,
            turn: 0,
            held: Vec::new(),
            owner: scratch::new_owner()?,
            names_used: 0,
            swept: HashSet::new(),
            scratch: Vec::new(),
            undo: Vec::new(),
            created: Vec::new(),
            touched: Vec::new(),
            release: Vec::new(),
            has_committed: false,
        })
    }

    /// Returns the position of the connection.
    pub fn open_up_to(&mut self, via: Via) -> Result<usize> {
        let index = match via {
            Via::Main => 0,
            Via::Autocommit => 1,
            Via::Workers => 1 + self.turn % self.workers,
            Via::Lane(lane) => 1 + lane,
        };
        while self.connections.len() <= index {
            let mut connection = W::connect(&self.settings)?;
            if self.connections.len() == 1 && !connection.try_lock(self.owner)? {
                fail!("the server did not grant the lock that marks this run's scratch tables");
            }
            self.connections.push(Worker::new(connection, Undo::Transaction));
        }
        Ok(index)
    }

    /// Waits until the connection is free.
    pub fn get(&mut self, via: Via) -> Result<&mut W> {
        let index = self.open_up_to(via)?;
        self.idle(index)
    }

    fn idle(&mut self, index: usize) -> Result<&mut W> {
        self.connections[index].settle(&mut |reject| {
            self.held.push(reject);
            Ok(())
        })
    }

    pub fn send(&mut self, via: Via, chunk: Chunk, rejects: &mut Rejects<'_>) -> Result<()> {
        self.held.drain(..).try_for_each(&mut *rejects)?;
        let index = self.open_up_to(via)?;
        self.turn += usize::from(via == Via::Workers);
        self.connections[index].send(chunk, rejects)
    }

    /// Like [`Pool::send`], keeping the rejects for later.
    pub fn send_quietly(&mut self, via: Via, chunk: Chunk) -> Result<()> {
        let mut held = Vec::new();
        self.send(via, chunk, &mut |reject| {
            held.push(reject);
            Ok(())
        })?;
        self.held = held;
        Ok(())
    }

    /// Has a connection do `work` in the background.
    pub fn start(
        &mut self,
        via: Via,
        work: impl FnOnce(&mut W) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let index = self.open_up_to(via)?;
        let mut hold = |reject| {
            self.held.push(reject);
            Ok(())
        };
        self.connections[index].start(&mut hold, |connection, _| work(connection))
    }

    pub fn is_busy(&self, lane: usize) -> bool {
        self.connections.get(1 + lane).is_some_and(Worker::is_busy)
    }

    /// Waits for every chunk.
    pub fn settle(&mut self, rejects: &mut Rejects<'_>) -> Result<()> {
        self.held.drain(..).try_for_each(&mut *rejects)?;
        self.connections.iter_mut().try_for_each(|worker| worker.settle(rejects).map(drop))
    }

    /// Like [`Pool::settle`], keeping the rejects for later.
    pub fn wait(&mut self) -> Result<()> {
        (0..self.connections.len()).try_for_each(|index| self.idle(index).map(drop))
    }

    /// A name for a scratch table in `schema`, or with `None` for a temporary table.
    pub fn scratch_name(&mut self, schema: Option<String>) -> TableName {
        self.names_used += 1;
        let name = TableName { schema, name: scratch::name(self.owner, self.names_used) };
        if name.schema.is_some() {
            self.scratch.push(name.clone());
        }
        name
    }

    /// Drops the scratch tables that killed runs left in a schema.
    pub fn sweep(&mut self, schema: &str, catalog: Via) -> Result<()> {
        if !self.swept.insert(schema.into()) {
            return Ok(());
        }
        for name in self.get(catalog)?.scratch_tables(schema)? {
            let Some(owner) = scratch::owner(&name).filter(|&owner| owner != self.owner) else { continue };
            // An account that has only one connection can still write.
            if let Err(error) = self.open_up_to(Via::Autocommit) {
                messages::verbose(format_args!("leaving the scratch tables of other runs: {error}"));
                return cdm_base::interrupt::check();
            }
            let autocommit = self.get(Via::Autocommit)?;
            if autocommit.try_lock(owner)? {
                let table = autocommit.table(&TableName { schema: Some(schema.into()), name });
                match autocommit.execute(&autocommit.drop_if_exists(&table)) {
                    Ok(()) => messages::verbose(format_args!("dropped {table}, which a killed run left")),
                    Err(error) => {
                        messages::warn(format_args!("{table}, which a killed run left, stays: {error}"))
                    }
                }
            }
        }
        Ok(())
    }

    /// After the commit, ahead of the end: the old tables that were replaced are among them.
    pub fn drop_scratch(&mut self) -> Result<()> {
        let names = self.scratch.clone();
        if !names.is_empty() {
            drop_all(self.get(Via::Autocommit)?, &names)?;
        }
        self.scratch.clear();
        Ok(())
    }

    /// Undoes all that is not committed, and ends the connections. Names what stays in spite of that.
    pub fn close(&mut self) -> Option<String> {
        let mut connections = std::mem::take(&mut self.connections).into_iter().map(Worker::close);
        let mut main = connections.next()?;
        let mut left = Vec::new();
        if let Some(main) = &mut main {
            main.shield();
        }
        if !self.has_committed {
            left.extend(self.roll_back(main.as_mut()));
        }
        let mut others: Vec<W> = connections.flatten().collect();
        others.retain_mut(|connection| {
            connection.shield();
            connection.execute("ROLLBACK").is_ok()
        });
        match self.clean_up(others.first_mut()) {
            Ok(()) => {}
            Err(error) if !self.undo.is_empty() => {
                self.undo.reverse();
                left.push(format!(
                    "changes to tables ({error}); to undo them, run: {}",
                    self.undo.join("; ")
                ));
            }
            Err(error) => {
                messages::warn(format_args!(
                    "scratch tables stay until the next write to their schema: {error}"
                ));
            }
        }
        if let Some(main) = &mut main
            && !self.release.is_empty()
        {
            // They also end with the connection, but the next run could come sooner than that.
            _ = main.execute(&self.release.join("; "));
        }
        for name in std::mem::take(&mut self.created) {
            if let Err(error) = self.drop_if_unused(&name) {
                left.push(format!("the new table {name}, with none of this run's rows ({error})"));
            }
        }
        (!left.is_empty()).then(|| left.join(", and "))
    }

    /// Names what the server could not roll back.
    fn roll_back(&mut self, main: Option<&mut W>) -> Option<String> {
        match main.map(|main| main.roll_back(&["ROLLBACK".into()])) {
            Some(Ok(())) => None,
            Some(Err(error)) if *error.kind() == Kind::AfterCommit => {
                Some("changes to a table that has no transactions".into())
            }
            // The server rolls back by itself, and tells nobody if it cannot.
            _ if W::DDL_COMMITS && !self.touched.is_empty() => {
                let mut connection = W::connect(&self.settings).ok()?;
                connection.shield();
                let table = connection.written_by_triggers(&self.touched).ok()??;
                Some(format!("perhaps what a trigger wrote to {table}, which has no transactions"))
            }
            _ => None,
        }
    }

    fn drop_if_unused(&self, name: &TableName) -> Result<()> {
        let mut connection = W::connect(&self.settings)?;
        connection.shield();
        connection.execute(W::BEGIN)?;
        let table = connection.table(name);
        if connection.try_claim(&[turns::claim_on(name, Access::Exclusive)])?.is_some()
            && connection.value(&connection.any_row(&table))?.is_none()
        {
            connection.execute(&format!("DROP TABLE {table}; COMMIT"))?;
        }
        Ok(())
    }

    fn clean_up(&mut self, autocommit: Option<&mut W>) -> Result<()> {
        if self.undo.is_empty() && self.scratch.is_empty() {
            return Ok(());
        }
        let mut new = None;
        let connection = match autocommit {
            Some(autocommit) => autocommit,
            None => new.insert(W::connect(&self.settings)?),
        };
        connection.shield();
        // A failure here keeps the scratch tables, since one of them may be the user's old table.
        while let Some(statement) = self.undo.last() {
            connection.execute(statement)?;
            self.undo.pop();
        }
        drop_all(connection, &self.scratch)
    }
}

fn drop_all<W: Writer>(connection: &mut W, names: &[TableName]) -> Result<()> {
    for names in names.chunks(DROPS_AT_ONCE) {
        let tables: Vec<String> = names.iter().map(|name| connection.table(name)).collect();
        connection.execute(&connection.drop_if_exists(&tables.join(", ")))?;
    }
    Ok(())
}

impl<W: Writer> Drop for Pool<W> {
    fn drop(&mut self) {
        if let Some(left) = self.close() {
            messages::error(format_args!("not undone: {left}"));
        }
    }
}
