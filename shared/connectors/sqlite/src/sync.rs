//! What `--mode sync` does before it writes: it deletes the rows that go, and frees the unique values that move.

use cdm_base::Result;
use cdm_rows::keys;
use cdm_rows::sql::Dialect;
use cdm_stream::Batch;
use rusqlite::Connection;

use crate::catalog;
use crate::connection::Explained;
use crate::dialect::Sqlite;
use crate::insert::{Inserter, is_about_the_row};

/// What a row may have in place of a value that it gives up, until its own record comes.
const STAND_INS: [&str; 2] = ["NULL", "abs(random() / 2)"];

/// The keys that the stream has for a table. Names are quoted, except those of `others`.
pub struct Keys {
    table: String,
    /// The temporary table that holds them.
    staged: String,
    key: Vec<String>,
    /// The unique indexes in which a value can move from one row to another.
    indexes: Vec<Vec<String>>,
    /// Their columns outside the key, which are staged too.
    others: Vec<String>,
    is_noting: bool,
    pub has_stand_ins: bool,
}

impl Keys {
    /// With `fires_triggers` no value is freed, since they would see its stand-in.
    pub fn new(
        connection: &Connection,
        name: &str,
        inserter: &Inserter,
        number: usize,
        fires_triggers: bool,
    ) -> Result<Self> {
        let own = inserter.key_names();
        let mut indexes = if fires_triggers { Vec::new() } else { catalog::unique_keys(connection, name)? };
        indexes.retain(|index| {
            index.iter().all(|column| inserter.has_column(column))
                && !own.iter().all(|part| index.iter().any(|column| column == part))
        });
        let mut others = indexes.concat();
        others.retain(|column| !own.contains(&column.as_str()));
        others.sort();
        others.dedup();
        let quoted = |names: &Vec<String>| names.iter().map(|name| Sqlite.quote(name)).collect::<Vec<_>>();
        let key: Vec<String> = own.iter().map(|part| Sqlite.quote(part)).collect();
        let (table, staged) = (Sqlite.quote(name), format!("cdm_keys_{number}"));
        // Its columns get the affinity of the table's, and compare text exactly.
        let create = format!(
            "CREATE TEMP TABLE {staged} AS SELECT {} FROM {table} WHERE 0; CREATE INDEX temp.{staged}_index ON {staged} ({})",
            [key.clone(), quoted(&others)].concat().join(", "),
            key.join(", ")
        );
        connection.execute_batch(&create).explained()?;
        let (staged, indexes) = (format!("temp.{staged}"), indexes.iter().map(quoted).collect());
        Ok(Self { table, staged, key, indexes, others, is_noting: true, has_stand_ins: false })
    }

    /// It does nothing after `make_room`.
    pub fn note(&mut self, connection: &Connection, inserter: &Inserter, batch: &Batch) -> Result<()> {
        // A record that lacks the field would leave a stand-in in its row.
        if self.is_noting && !inserter.note_keys(connection, batch, &self.staged, &self.others)? {
            self.indexes.clear();
        }
        Ok(())
    }

    /// Returns how many rows it has deleted, the first time.
    pub fn make_room(&mut self, connection: &Connection) -> Result<Option<u64>> {
        if !std::mem::take(&mut self.is_noting) {
            return Ok(None);
        }
        let (table, staged) = (&self.table, &self.staged);
        let same: Vec<String> =
            self.key.iter().map(|part| format!("cdm_staged.{part} = {table}.{part}")).collect();
        let delete = format!(
            "DELETE FROM {table} WHERE NOT EXISTS (SELECT 1 FROM {staged} AS cdm_staged WHERE {})",
            same.join(" AND ")
        );
        let deleted = connection.execute(&delete, []).explained()?;
        for index in &self.indexes {
            let holders = keys::holders(table, staged, &self.key, index);
            let columns = || index.iter().rev().filter(|column| !self.key.contains(column));
            for (value, column) in
                STAND_INS.iter().flat_map(|value| columns().map(move |column| (value, column)))
            {
                let key = self.key.join(", ");
                match connection.execute(
                    &format!("UPDATE OR ABORT {table} SET {column} = {value} WHERE ({key}) IN ({holders})"),
                    [],
                ) {
                    Err(error) if is_about_the_row(&error) => {}
                    outcome => {
                        self.has_stand_ins |= outcome.explained()? > 0;
                        break;
                    }
                }
            }
        }
        Ok(Some(deleted as u64))
    }
}
