//! AUTO_INCREMENT and MariaDB's sequences: where they stand, and moving them on after a load.

use cdm_base::{Context, Result, fail};
use cdm_rows::TableName;
use cdm_rows::sql::Dialect;
use cdm_schema::Object;
use cdm_sql::{Connection, Numbered};
use cdm_stream::{Column, Counter, Table};

use crate::catalog::{Relation, is_table};
use crate::hidden::DENIED;
use crate::session::Session;
use crate::tokens::{self, Kind};

const LOCK_TIMEOUT: u16 = 1205;

/// Which field of a new table becomes its one AUTO_INCREMENT: the key's if there are several.
pub fn chosen(fields: &[Column], key: &[usize]) -> Option<usize> {
    let is_fit = |at: &usize| {
        let field = &fields[*at];
        field.auto_increment
            && !field.nullable
            && field.kind.integer_range().is_some()
            && field.counter.is_none_or(|counter| counter.step > 0)
    };
    key.iter().copied().chain(0..fields.len()).find(is_fit)
}

impl Session {
    /// The AUTO_INCREMENT column, and the number that it gives out next.
    fn auto_increment(&mut self, name: &TableName) -> Result<Option<(String, Option<i128>)>> {
        let chosen = is_table("TABLE", name);
        let column = self.value(&format!(
            "SELECT COLUMN_NAME FROM information_schema.COLUMNS WHERE {chosen} AND EXTRA LIKE '%auto_increment%'"
        ))?;
        let Some(column) = column else { return Ok(None) };
        let next =
            self.value(&format!("SELECT AUTO_INCREMENT FROM information_schema.TABLES WHERE {chosen}"))?;
        Ok(Some((column, next.and_then(|next| next.parse().ok()))))
    }

    /// Each column whose default draws from a sequence, and that sequence, quoted.
    fn sequences(&mut self, name: &TableName) -> Result<Vec<(String, String)>> {
        if !self.is_mariadb {
            return Ok(Vec::new());
        }
        let rows = self.query(&format!(
            "SELECT COLUMN_NAME, COLUMN_DEFAULT FROM information_schema.COLUMNS WHERE {} AND COLUMN_DEFAULT LIKE '%nextval(%'",
            is_table("TABLE", name)
        ))?;
        let quoting = tokens::Quoting { plain_backslashes: false, ..self.quoting };
        let sequence = |row: &Vec<String>| {
            tokens::split(&row[1], quoting).windows(5).find_map(|call| {
                let is_call =
                    call[0].text == "nextval" && [call[2].kind, call[4].kind] == [Kind::QuotedName; 2];
                is_call.then(|| (row[0].clone(), format!("{}.{}", call[2].text, call[4].text)))
            })
        };
        Ok(rows.iter().filter_map(sequence).collect())
    }

    /// The position is past the numbers that the server has cached, as after its restart.
    fn position_of(&mut self, sequence: &str) -> Result<Counter> {
        let select = format!("SELECT next_not_cached_value, increment FROM {sequence}");
        if self.attempt(&select, &DENIED)?.is_some() {
            return Ok(Counter { next: None, step: 1 });
        }
        let state = self.query(&select)?.concat();
        // An increment of 0 stands for the server's auto_increment_increment.
        let step = Some(state[1].parse()?).filter(|&step| step != 0).unwrap_or(1);
        Ok(Counter { next: Some(state[0].parse()?), step })
    }

    pub fn read_counters(
        &mut self,
        relation: &Relation,
        table: &mut Table,
        visible_only: bool,
    ) -> Result<()> {
        let mut counters = Vec::new();
        if let Some((column, Some(next))) = self.auto_increment(&relation.name)? {
            counters.push((column, Counter { next: Some(next), step: 1 }));
        }
        for (column, sequence) in self.sequences(&relation.name)? {
            counters.push((column, self.position_of(&sequence)?));
        }
        for (name, counter) in counters {
            let Some(column) = table.columns.iter_mut().find(|column| column.name == name) else { continue };
            column.auto_increment |= column.kind.integer_range().is_some();
            column.counter = Some(counter).filter(|counter| counter.next.is_some() || !visible_only);
        }
        Ok(())
    }

    /// Moves the counters to the source's position; the server itself keeps AUTO_INCREMENT past the
    /// rows. Gives the statement that has to wait for the commit, if there is one.
    pub fn continue_numbering(&mut self, name: &TableName, columns: &[Numbered]) -> Result<Option<String>> {
        let find = |wanted: &str| columns.iter().find(|column| column.name == wanted);
        for (column, sequence) in self.sequences(name)? {
            if let Some(column) = find(&column) {
                self.advance_sequence(name, &sequence, column)
                    .with_context(|| format!("sequence {sequence}"))?;
            }
        }
        if columns.iter().all(|column| column.source.is_none()) {
            return Ok(None);
        }
        let Some((column, position)) = self.auto_increment(name)? else { return Ok(None) };
        let Some(source) = find(&column).and_then(|column| column.source).filter(|source| source.step > 0)
        else {
            return Ok(None);
        };
        let next = source.required_next()?.min(u64::MAX.into());
        if position.unwrap_or(1) >= next {
            return Ok(None);
        }
        // ALTER would commit, so another connection tries it. The server checks the privilege before it waits.
        let alter = format!("ALTER TABLE {} AUTO_INCREMENT = {next}", self.table(name));
        self.ahead.check()?;
        let (wait, other) = (u8::from(!self.is_mariadb), self.spare()?);
        other.execute(&format!("SET lock_wait_timeout = {wait}"))?;
        match other.attempt(&alter, &[&DENIED[..], &[LOCK_TIMEOUT]].concat())? {
            None => Ok(None),
            Some(LOCK_TIMEOUT) => Ok(Some(alter)),
            Some(_) => self.advance_by_insert(name, &column, next).map(|()| None),
        }
    }

    /// See [`cdm_sql::Writer::continue_free_sequence`].
    pub fn follow_sequence(&mut self, source: &Object, home: Option<&str>) -> Result<()> {
        let schema = source.home.as_deref().or(home).or(self.settings.database.as_deref());
        let name = TableName { schema: schema.map(String::from), name: source.name.clone() };
        let is_there = format!(
            "SELECT 1 FROM information_schema.TABLES WHERE {} AND TABLE_TYPE = 'SEQUENCE'",
            is_table("TABLE", &name)
        );
        if self.value(&is_there)?.is_none() {
            return Ok(());
        }
        let Some(next) = &source.next else {
            fail!(
                "the reading account may not see where it stands; grant it SELECT on the sequence, or name the tables"
            )
        };
        // The server ignores a setting that would move it back.
        let (sequence, next) = (self.table(&name), next.parse::<i128>()?);
        if self.attempt(&format!("SELECT SETVAL({sequence}, {next}, 0)"), &DENIED)?.is_some() {
            fail!(
                "it must be moved to the source's position, which this account may not do; grant it SELECT, INSERT ON {sequence}"
            );
        }
        Ok(())
    }

    /// For an account without ALTER: a row that is inserted and taken back leaves its number used.
    fn advance_by_insert(&mut self, name: &TableName, column: &str, next: i128) -> Result<()> {
        let (table, column) = (self.table(name), self.quote(column));
        let chosen = is_table("EVENT_OBJECT", name).replace("EVENT_OBJECT_NAME =", "EVENT_OBJECT_TABLE =");
        let triggers = format!(
            "SELECT 1 FROM information_schema.TRIGGERS WHERE {chosen} AND EVENT_MANIPULATION = 'INSERT'"
        );
        if self.value(&triggers)?.is_none() {
            self.execute(&format!(
                "SAVEPOINT cdm_counter; SET @cdm_checks = @@foreign_key_checks, foreign_key_checks = 0; \
                 INSERT IGNORE INTO {table} ({column}) VALUES ({}); \
                 SET foreign_key_checks = @cdm_checks; ROLLBACK TO SAVEPOINT cdm_counter",
                next - 1
            ))?;
        }
        if self.auto_increment(name)?.and_then(|(_, position)| position).unwrap_or(1) < next {
            fail!(
                "AUTO_INCREMENT must be moved to the source's position, which this account may not do; \
                 grant it ALTER ON {table}"
            );
        }
        Ok(())
    }

    fn advance_sequence(&mut self, table: &TableName, sequence: &str, column: &Numbered) -> Result<()> {
        let own = self.position_of(sequence)?;
        let mut settings = Vec::new();
        if let Some(source) = column.source.filter(|source| source.step.signum() == own.step.signum()) {
            settings.push(format!("{}, 0", source.required_next()?));
        }
        if column.is_number {
            let last = if own.step > 0 { "MAX" } else { "MIN" };
            let select =
                format!("SELECT FLOOR({last}({})) FROM {}", self.quote(&column.name), self.table(table));
            settings.extend(
                self.value(&select)?
                    .and_then(|last| last.parse::<i128>().ok())
                    .map(|last| format!("{last}, 1")),
            );
        }
        // The server ignores a setting that would move a sequence back.
        for setting in settings {
            if self.attempt(&format!("SELECT SETVAL({sequence}, {setting})"), &DENIED)?.is_some() {
                fail!(
                    "it must be moved past the loaded numbers, which this account may not do; grant it SELECT, INSERT ON {sequence}"
                );
            }
        }
        Ok(())
    }
}
