//! What `--mode sync` does before it writes: it deletes the rows that go, and frees the unique values that move.

use cdm_base::{Result, fail};
use cdm_rows::keys;
use cdm_rows::sql::Dialect;
use cdm_stream::Batch;
use rusqlite::Connection;

use crate::catalog;
use crate::connection::Explained;
use crate::dialect::Sqlite;
use crate::insert::{Inserter, is_about_the_row};

/// What a row may have in place of a value that it gives up, until its own record comes.
fn stand_ins(column: &str) -> [String; 3] {
    ["NULL".into(), "abs(random() / 2)".into(), format!("'~' || {column}")]
}

/// The columns of the foreign keys that act when the value that they refer to changes.
const FOLLOWERS: &str = "SELECT child.name, link.id, link.\"from\", coalesce(link.\"to\",
      (SELECT name FROM pragma_table_info(?1, 'main') WHERE pk = link.seq + 1), 'rowid')
    FROM sqlite_schema AS child, pragma_foreign_key_list(child.name, 'main') AS link
    WHERE child.type = 'table' AND child.sql LIKE '%references%' AND link.\"table\" = ?1 COLLATE NOCASE
      AND link.on_update <> 'NO ACTION' ORDER BY 1, 2";

/// The keys that the stream has for a table. Names are quoted, except `name` and those of `others`.
pub struct Keys {
    name: String,
    table: String,
    /// The temporary table that holds them.
    staged: String,
    key: Vec<String>,
    /// The unique indexes in which a value can move from one row to another.
    indexes: Vec<Vec<String>>,
    /// Their columns outside the key, which are staged too.
    others: Vec<String>,
    fires_triggers: bool,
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
        let mut indexes = catalog::unique_keys(connection, name)?;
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
        Ok(Self {
            name: name.into(),
            table,
            staged,
            key,
            indexes,
            others,
            fires_triggers,
            is_noting: true,
            has_stand_ins: false,
        })
    }

    /// It does nothing after `make_room`.
    pub fn note(&mut self, connection: &Connection, inserter: &Inserter, batch: &Batch) -> Result<()> {
        // A record that lacks the field would leave a stand-in in its row.
        if self.is_noting && !inserter.note_keys(connection, batch, &self.staged, &self.others)? {
            self.indexes.clear();
        }
        Ok(())
    }

    /// Returns how many rows it has deleted, the first time. `written` are the stream's tables.
    pub fn make_room(&mut self, connection: &Connection, written: &[String]) -> Result<Option<u64>> {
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
        self.check_followers(connection, written)?;
        for index in self.indexes.iter().filter(|_| !self.fires_triggers) {
            let holders = keys::holders(table, staged, &self.key, index);
            let columns = index.iter().rev().filter(|column| !self.key.contains(column));
            for (value, column) in columns.flat_map(|column| stand_ins(column).map(|value| (value, column))) {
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

    /// Foreign keys do not act in a sync, so a row that should follow its parent would pass to the value's new owner.
    fn check_followers(&self, connection: &Connection, written: &[String]) -> Result<()> {
        let parts = catalog::query(connection, FOLLOWERS, [&self.name], |row| {
            <(String, i64, String, String)>::try_from(row)
        })?;
        for parts in parts.chunk_by(|one, other| (&one.0, one.1) == (&other.0, other.1)) {
            let child = &parts[0].0;
            if written.iter().any(|table| table.eq_ignore_ascii_case(child)) {
                continue;
            }
            let is_referred =
                |column: &String| parts.iter().any(|part| Sqlite.quote(&part.3).eq_ignore_ascii_case(column));
            let Some(index) =
                self.indexes.iter().find(|index| index.len() == parts.len() && index.iter().all(is_referred))
            else {
                continue;
            };
            let refers: Vec<String> = parts
                .iter()
                .map(|part| format!("p.{} = c.{}", Sqlite.quote(&part.3), Sqlite.quote(&part.2)))
                .collect();
            let follower = format!(
                "SELECT '' FROM {} AS p JOIN {} AS c ON {} WHERE (p.{}) IN ({}) LIMIT 1",
                self.table,
                Sqlite.quote(child),
                refers.join(" AND "),
                self.key.join(", p."),
                keys::holders(&self.table, &self.staged, &self.key, index)
            );
            if !catalog::texts(connection, &follower, [])?.is_empty() {
                fail!(
                    "a unique value moves between rows of {}, and rows of {child} that refer to it would change \
                     their parent; write {child} in the same stream",
                    self.name
                );
            }
        }
        Ok(())
    }
}
