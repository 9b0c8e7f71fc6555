//! Makes a user's SQL mean in cdm's session what it would mean in the server's client, in the job's zone.

use std::collections::HashSet;

use cdm_base::{Result, fail};
use cdm_clock::Zone;
use cdm_rows::TableName;
use cdm_sql::Connection;
use cdm_stream::{Column, Type};

use crate::local_times::{Edit, Statement, is_seasonal, unknown_zone};
use crate::session::{Session, literal};
use crate::tokens::{self, Kind, Quoting, Token};

impl Session {
    /// A condition is about `tables` and `fields`. A statement has neither, and names its own tables.
    pub fn respell_sql(&mut self, sql: &str, tables: &[TableName], fields: &[Column]) -> Result<String> {
        let tokens = tokens::split(sql, self.quoting);
        self.check_views(&tokens, tables)?;
        let mut edits = self.zone_edits(sql, &tokens, tables, fields)?;
        if self.quoting.plain_backslashes {
            let escaped =
                tokens.iter().filter(|token| token.kind == Kind::String && token.text.contains('\\'));
            // A job's parameter comes with its backslashes doubled, and the user's own text does not.
            if escaped.clone().any(|token| token.text.contains("\\\\")) {
                fail!(
                    "under the server's NO_BACKSLASH_ESCAPES, two backslashes in a string could mean one or two; write CHAR(92) for each"
                );
            }
            edits.extend(escaped.map(|token| (token.start..token.end(), token.text.replace('\\', "\\\\"))));
        }
        edits.sort_by_key(|(span, _)| span.start);
        edits.dedup();
        let mut sql = sql.to_string();
        for (span, text) in edits.into_iter().rev() {
            sql.replace_range(span, &text);
        }
        Ok(sql)
    }

    fn zone_edits(
        &mut self,
        sql: &str,
        tokens: &[Token<'_>],
        tables: &[TableName],
        fields: &[Column],
    ) -> Result<Vec<Edit>> {
        let session = self.zone.clone();
        let Some((zone, offsets)) = &session.missing else { return Ok(Vec::new()) };
        let (instants, others) = self.columns_in_reach(tokens, tables, fields)?;
        let (zone, session, is_seasonal) = (*zone, &session.offsets, is_seasonal(offsets));
        Statement { sql, tokens, instants, others, zone, offsets, session, is_seasonal }.edits()
    }

    /// The zone, if the server lacks it and it has daylight saving.
    fn missing_seasonal_zone(&self) -> Option<Zone> {
        self.zone.missing.as_ref().filter(|(_, offsets)| is_seasonal(offsets)).map(|(zone, _)| *zone)
    }

    /// Like [`Self::check_views`], for a table's triggers on `events` and its generated columns.
    pub fn check_zone_of_triggers(&mut self, name: &TableName, events: &[&str]) -> Result<()> {
        let Some(zone) = self.missing_seasonal_zone() else { return Ok(()) };
        let (schema, table) = (literal(name.schema.as_deref().unwrap_or_default()), literal(&name.name));
        let mut programs = self.query(&format!(
            "SELECT 'trigger', TRIGGER_NAME, ACTION_STATEMENT FROM information_schema.TRIGGERS \
             WHERE EVENT_OBJECT_SCHEMA = {schema} AND EVENT_OBJECT_TABLE = {table} AND EVENT_MANIPULATION IN ('{}')",
            events.join("', '")
        ))?;
        programs.extend(self.query(&format!(
            "SELECT 'column', COLUMN_NAME, GENERATION_EXPRESSION FROM information_schema.COLUMNS \
             WHERE TABLE_SCHEMA = {schema} AND TABLE_NAME = {table} AND EXTRA REGEXP 'STORED|PERSISTENT'"
        ))?);
        for row in programs {
            let body = tokens::split(&row[2], self.quoting);
            if !self.zone_edits(&row[2], &body, std::slice::from_ref(name), &[])?.is_empty() {
                return Err(unknown_zone(zone, &format!("{} {} of {name}", row[0], row[1])));
            }
            self.check_routines(zone, &body, &mut HashSet::new())?;
        }
        Ok(())
    }

    /// The same for the routines that some SQL calls, and that are not yet `seen`.
    fn check_routines(
        &mut self,
        zone: Zone,
        tokens: &[Token<'_>],
        seen: &mut HashSet<Vec<String>>,
    ) -> Result<()> {
        let is_call = |pair: &&[Token<'_>]| pair[1].text == "(" || pair[0].text.eq_ignore_ascii_case("call");
        let list = |tokens: &[Token<'_>]| {
            tokens.iter().filter_map(tokens::folded).map(|word| literal(&word)).collect::<Vec<_>>().join(",")
        };
        let called = list(&tokens.windows(2).filter(is_call).flatten().copied().collect::<Vec<_>>());
        if called.is_empty() {
            return Ok(());
        }
        let select = format!(
            "SELECT ROUTINE_NAME, ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE LOWER(ROUTINE_NAME) IN ({called}) \
             AND (ROUTINE_SCHEMA = DATABASE() OR LOWER(ROUTINE_SCHEMA) IN ({}))",
            list(tokens)
        );
        for row in self.query(&select)? {
            if !seen.insert(row.clone()) {
                continue;
            }
            let body = tokens::split(&row[1], self.quoting);
            if !self.zone_edits(&row[1], &body, &[], &[])?.is_empty() {
                return Err(unknown_zone(zone, &format!("routine {}", row[0])));
            }
            self.check_routines(zone, &body, seen)?;
        }
        Ok(())
    }

    /// A view or a routine cannot be respelled, so one that would need it is refused.
    pub fn check_views(&mut self, tokens: &[Token<'_>], tables: &[TableName]) -> Result<()> {
        let Some(zone) = self.missing_seasonal_zone() else { return Ok(()) };
        let mut routines = HashSet::new();
        self.check_routines(zone, tokens, &mut routines)?;
        let mut waiting = self.tables_in_reach(&in_from_clauses(tokens), tables, true)?;
        let mut seen = HashSet::new();
        while let Some(chosen) = waiting.pop() {
            let select = "SELECT TABLE_SCHEMA, TABLE_NAME, VIEW_DEFINITION FROM information_schema.VIEWS";
            for row in self.query(&format!("{select} WHERE {chosen}"))? {
                if !seen.insert((row[0].clone(), row[1].clone())) {
                    continue;
                }
                let body = tokens::split(&row[2], Quoting::default());
                if !self.zone_edits(&row[2], &body, &[], &[])?.is_empty() {
                    return Err(unknown_zone(zone, &format!("view {}", row[1])));
                }
                self.check_routines(zone, &body, &mut routines)?;
                waiting.extend(self.tables_in_reach(&[], &cdm_sql::mysql::named_tables(&row[2]), false)?);
            }
        }
        Ok(())
    }

    /// Conditions on the catalog for the tables that the SQL may mean.
    fn tables_in_reach(
        &self,
        tokens: &[Token<'_>],
        named: &[TableName],
        is_statement: bool,
    ) -> Result<Vec<String>> {
        let mut tables = Vec::new();
        for name in named {
            let schema = literal(&self.qualify(name)?.schema.unwrap_or_default());
            tables.push(format!("TABLE_SCHEMA = {schema} AND TABLE_NAME = {}", literal(&name.name)));
        }
        let words: HashSet<String> = tokens.iter().filter_map(tokens::folded).collect();
        if !words.is_empty() && (is_statement || words.contains("select")) {
            let words = words.iter().map(|word| literal(word)).collect::<Vec<_>>().join(",");
            tables.push(format!(
                "(TABLE_SCHEMA = DATABASE() OR LOWER(TABLE_SCHEMA) IN ({words})) AND LOWER(TABLE_NAME) IN ({words})"
            ));
        }
        Ok(tables)
    }

    /// The names of the TIMESTAMP columns, and of the others, in the tables that the SQL may mean.
    fn columns_in_reach(
        &mut self,
        tokens: &[Token<'_>],
        named: &[TableName],
        fields: &[Column],
    ) -> Result<(HashSet<String>, HashSet<String>)> {
        let mut columns = Vec::new();
        for chosen in self.tables_in_reach(tokens, named, named.is_empty() && fields.is_empty())? {
            let select =
                format!("SELECT COLUMN_NAME, DATA_TYPE FROM information_schema.COLUMNS WHERE {chosen}");
            columns.extend(
                self.query(&select)?.into_iter().map(|row| (row[0].to_lowercase(), row[1] == "timestamp")),
            );
        }
        columns
            .extend(fields.iter().map(|field| (field.name.to_lowercase(), field.kind == Type::TimestampTz)));
        let names = |wanted: bool| {
            columns.iter().filter(|(_, is)| *is == wanted).map(|(name, _)| name.clone()).collect()
        };
        Ok((names(true), names(false)))
    }
}

/// The tokens that may name a table.
fn in_from_clauses<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let (mut names, mut outer, mut is_in_from, mut previous) = (Vec::new(), Vec::new(), false, String::new());
    for token in tokens {
        let word = token.text.to_ascii_lowercase();
        match word.as_str() {
            "(" => outer.push(is_in_from),
            ")" => is_in_from = outer.pop().unwrap_or(false),
            "from" | "join" | "update" => is_in_from = true,
            "select" | "where" | "group" | "having" | "order" | "set" => is_in_from = false,
            _ if is_in_from && ["from", "join", "update", ",", ".", "("].contains(&previous.as_str()) => {
                names.push(*token);
            }
            _ => {}
        }
        previous = word;
    }
    names
}
