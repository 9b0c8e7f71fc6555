//! Claims are rows of a table of their own, since a table that is replaced may be missing or dropped.
//!
//! An entry is removed by storing no bytes, which `checkAndPut` takes for absence. A delete would hide
//! the next run's put of the same millisecond.

use std::sync::Mutex;
use std::time::Duration;

use cdm_base::retry::retry;
use cdm_base::{Error, Result, workers};
use cdm_bulk::{Generation, Lease, LeaseStore};

use crate::change::Change;
use crate::family::Family;
use crate::gateway::Gateway;
use crate::settings::Settings;

const TABLE: &str = "cdm_claims";
const FAMILY: &str = "c";
const COLUMN: &[u8] = b"c:holder";

pub fn is_claims(table: &str) -> bool {
    table.rsplit(':').next() == Some(TABLE)
}

pub fn is_denial(error: &Error) -> bool {
    error.message().contains("AccessDeniedException")
}

pub fn unclaimed(table: &str) -> Error {
    Error::failed(format!(
        "this account may not claim {table}, so two runs could overwrite each other's new key; let it read and write \
         a table {TABLE} with the family {FAMILY}, or give --hbase-unclaimed if no other run or shard brings the same keys"
    ))
}

pub fn name_of(table: &str) -> String {
    format!("{table}/claim")
}

/// A shard holds the claim for one request at a time, so that the job's other shards go on beside it.
pub struct Turns {
    pub settings: Settings,
    pub known: Vec<String>,
    pub wait: Duration,
    /// `--hbase-unclaimed`
    pub is_optional: bool,
    /// Keeps the shard's own workers from polling the server for each other's claim.
    pub workers: Mutex<()>,
}

impl Turns {
    pub fn during<T>(&self, table: &str, request: impl FnOnce() -> Result<T>) -> Result<T> {
        let _worker = workers::lock(&self.workers);
        let claims = Claims::new(&self.settings, table, &self.known);
        let lease = match Lease::take(claims, &name_of(table), table, self.wait) {
            Err(error) if is_denial(&error) && self.is_optional => return request(),
            Err(error) if is_denial(&error) => return Err(unclaimed(table)),
            lease => lease?,
        };
        let answer = request()?;
        lease.check().map(|()| answer)
    }
}

/// Those of one table's namespace.
pub struct Claims {
    gateway: Gateway,
    /// The namespace's own table, which is used if it exists, and the one that all others share.
    candidates: [String; 2],
    found: Option<String>,
}

impl Claims {
    /// `known` may list the tables, which saves asking.
    pub fn new(settings: &Settings, table: &str, known: &[String]) -> Self {
        let namespace = table.find(':').map_or("", |colon| &table[..=colon]);
        let candidates = [format!("{namespace}{TABLE}"), TABLE.into()];
        let found = candidates.iter().find(|name| known.contains(name)).cloned();
        Self { gateway: Gateway::new(settings), candidates, found }
    }

    fn find(&mut self) -> Result<Option<String>> {
        if self.found.is_none() {
            let tables = self.gateway.tables()?;
            self.found = self.candidates.iter().find(|name| tables.contains(name)).cloned();
        }
        Ok(self.found.clone())
    }

    fn find_or_create(&mut self) -> Result<String> {
        if let Some(table) = self.find()? {
            return Ok(table);
        }
        let ([own, shared], families) = (&self.candidates, [Family::new(FAMILY, 1)]);
        let created = match self.gateway.create(shared, &families) {
            Err(error) if is_denial(&error) => self.gateway.create(own, &families),
            created => created,
        };
        // Another run may have been quicker.
        match self.find()? {
            Some(table) => Ok(table),
            None => created.and(Err(Error::temporary(format!("table {TABLE} is not there yet")))),
        }
    }

    pub fn generation(&mut self, table: &str) -> Result<Generation> {
        match Generation::load(self, table) {
            Err(error) if is_denial(&error) => Ok(Generation::UNKNOWN),
            generation => generation,
        }
    }

    pub fn set_generation(&mut self, table: &str, generation: &Generation) -> Result<()> {
        retry(|| generation.save(self, table))
    }
}

impl LeaseStore for Claims {
    fn create(&mut self, name: &str, content: &str) -> Result<bool> {
        let table = self.find_or_create()?;
        self.gateway.put_if_absent(&table, name.as_bytes(), COLUMN, content.as_bytes())
    }

    fn read(&mut self, name: &str) -> Result<Option<String>> {
        let Some(table) = self.find()? else { return Ok(None) };
        let rows = self.gateway.get(&table, &[name.as_bytes()], &[COLUMN], i64::MAX)?;
        let cell = rows.iter().flat_map(|row| &row.cells).find(|cell| !cell.value.is_empty());
        Ok(cell.map(|cell| String::from_utf8_lossy(&cell.value).into()))
    }

    fn overwrite(&mut self, name: &str, content: &str) -> Result<()> {
        let table = self.find_or_create()?;
        let change =
            Change { key: name.as_bytes(), timestamp: None, cells: vec![(COLUMN, Some(content.as_bytes()))] };
        self.gateway.mutate(&table, &[change], true)
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.overwrite(name, "")
    }
}
