//! A row store as the source of `cdm-read`.

mod changes;
mod ranges;
mod resume;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cdm_base::{Context, Error, Kind, Result, interrupt, usage};
use cdm_clock::Clock;
use cdm_links::Location;
use cdm_rows::{RowSource, Scope, Selection, Subject, TableName};
use cdm_stage::{messages, progress};
use cdm_stream::{Begin, Emitter, End, Item, SchemaLine, Table, Type};
use chrono::{DateTime, FixedOffset};
use serde_json::value::RawValue;

use self::ranges::{Ranges, Saved};
use super::cursor::{self, Basis, Cursor};
use super::scope::{Candidate, ColumnNames};
use super::{TableReadArgs, accept_where_able, choose, naming};
use cdm_commit::state::{SourceName, StateFile, target_appends};
use cdm_source::Recast;
use cdm_source::{ReadArgs, ReadRequest, Source};
use cdm_spec::{Flags, RowStore};
use clap::Args;

const MOST_WORKERS: usize = 256;

pub struct TableSource {
    connector: &'static RowStore,
    location: Location,
    flags: TableReadArgs,
    args: ReadArgs,
    clock: Clock,
    query: Option<String>,
    since: Option<DateTime<FixedOffset>>,
    until: Option<DateTime<FixedOffset>>,
    wanted: Vec<TableName>,
    excluded: Vec<TableName>,
    /// The name of the job, under `--changes`.
    changes: Option<String>,
    resume: Option<cdm_commit::resume::Resume>,
    ranges: Ranges,
}

/// One table or query, ready to be read.
struct Reading {
    selection: Selection,
    table: Arc<Table>,
    recast: Recast,
    /// What `recast` was made from.
    types: Vec<(String, Type)>,
    /// What the range of a shard is from.
    cut: Option<ranges::StoredCut>,
}

impl TableSource {
    pub fn new(
        connector: &'static RowStore,
        location: Location,
        flags: &TableReadArgs,
        since: Option<&str>,
        until: Option<&str>,
        request: ReadRequest<'_>,
    ) -> Result<Self> {
        let (able, rows, args, clock) =
            (&connector.capabilities, &flags.rows, request.args, request.job.clock);
        let query = match &rows.query_file {
            Some(path) => Some(
                cdm_base::text::read_file(path)
                    .with_context(|| format!("--query-file {}", path.display()))?,
            ),
            None => rows.query.clone(),
        };
        connector.read_flags.claim(request.given);
        accept_where_able(
            request.given,
            &[
                (true, &["table", "type"]),
                (able.listing && query.is_none(), &["exclude-table"]),
                (able.all_schemas && query.is_none(), &["all-schemas"]),
                (able.visible_only, &["visible-only"]),
                (able.condition, &["where", "param"]),
                (able.query, &["query", "query-file"]),
                (able.cursor, &["cursor", "cursor-start", "cursor-lookback", "state"]),
                (able.changes, &["changes", "follow", "copy-again", "release"]),
                (able.time_range, &["since", "until"]),
                (able.split_by, &["split-by"]),
                (able.shard && query.is_none(), &["find-ranges", "ranges"]),
                (able.parallel_read, &["parallel"]),
                (able.shard, &["shard"]),
            ],
        );
        match (rows.table.len(), &query) {
            _ if rows.release => {}
            (0, None) if able.listing => {
                usage!("name a table of {location} with --table, or all with --table '*'")
            }
            (0, None) => usage!("name what to read from {location} with --table"),
            (2.., Some(_)) => usage!("the result of a query takes one name, so give --table only once"),
            _ if rows.changes && !able.changes => usage!("--changes does not apply to {}", able.name),
            _ if able.cursor && !rows.changes && rows.cursor.is_empty() == args.state.is_some() => {
                usage!("on a table, --cursor and --state go together")
            }
            _ if able.split_by
                && rows.split_by.is_some()
                && args.parallel.is_none()
                && rows.find_ranges.is_none()
                && args.shard.is_none() =>
            {
                usage!("--split-by needs --parallel or --shard")
            }
            _ if rows.ranges.is_some() && args.shard.is_none() => usage!("--ranges needs --shard"),
            _ if rows.find_ranges.is_some() && (args.shard.is_some() || args.resume || args.describe) => {
                usage!("--find-ranges only prints ranges; leave out --shard, --resume and --describe")
            }
            _ if args.parallel.is_some_and(|workers| workers.get() > MOST_WORKERS) => {
                usage!("--parallel takes at most {MOST_WORKERS} workers")
            }
            _ => {}
        }
        let time = |text: Option<&str>| text.map(|text| clock.expand_time(text)).transpose();
        let (since, until) = (time(since).context("--since")?, time(until).context("--until")?);
        if since.zip(until).is_some_and(|(since, until)| since >= until) {
            usage!("--since must be earlier than --until");
        }
        let names = |texts: &[String]| {
            texts
                .iter()
                .map(|text| naming::parse(&clock.expand(text, &[])?, able))
                .collect::<Result<Vec<_>>>()
        };
        let ranges = match rows.ranges.as_ref().zip(args.shard) {
            Some((path, shard)) => {
                Ranges::read(path, shard).with_context(|| format!("--ranges {}", path.display()))?
            }
            None => Ranges::default(),
        };
        let mut source = Self {
            ranges,
            changes: None,
            resume: None,
            wanted: names(&rows.table).context("--table")?,
            excluded: names(&rows.exclude_table).context("--exclude-table")?,
            connector,
            location,
            flags: flags.clone(),
            args: args.clone(),
            clock,
            query,
            since,
            until,
        };
        source.changes = rows.changes.then(|| source.plan_changes()).transpose()?;
        Ok(source)
    }

    /// Describes everything first, so that a mistake about the last table is found before the first is read.
    fn open(&self) -> Result<(Box<dyn RowSource>, Vec<Reading>)> {
        let mut store = (self.connector.source)(&self.location, &self.flags.own.0)?;
        let choose::Chosen { names, with_schema } = match self.query {
            Some(_) => {
                choose::Chosen::one(self.wanted.first().cloned().unwrap_or_else(|| TableName::bare("query")))
            }
            None => choose::tables(
                &mut *store,
                &self.wanted,
                &self.excluded,
                &self.connector.capabilities,
                &self.flags.rows,
            )?,
        };
        let default_schema = store.default_schema()?;
        let typed = self.args.types.iter().map(|(name, _)| name.as_str()).collect();
        let mut typed = ColumnNames::new("--type", typed, default_schema.as_deref());
        let cursors = self.flags.rows.cursor.iter().map(String::as_str).collect();
        let mut cursors = ColumnNames::new("--cursor", cursors, default_schema.as_deref());
        let mut readings = Vec::new();
        for name in &names {
            interrupt::check()?;
            let selection =
                self.selection(name, &self.types(typed.candidates(name)), &cursors.candidates(name))?;
            let mut table = store.describe(&selection).with_context(|| about(&selection))?;
            let mut seen = HashSet::new();
            if let Some(twice) = table.names().find(|&name| !seen.insert(name)) {
                usage!("{} has two columns named {twice:?}; rename one with AS", about(&selection));
            }
            naming::set_stream_name(&mut table, name, with_schema);
            if !self.flags.rows.cursor.is_empty() {
                let found = cursors.resolve(name, &table);
                let chosen = preferred(&found).and_then(|cursor| table.position(cursor));
                table.cursor = Some(match chosen {
                    Some(at) => table.columns[at].name.clone(),
                    None if table.columns.is_empty() => self.flags.rows.cursor[0].clone(),
                    None => String::new(),
                });
            }
            let types = self.types(typed.resolve(name, &table));
            readings.push(Reading {
                selection,
                recast: Recast::new(&table, &types, self.clock.given_zone()),
                table: Arc::new(table),
                types,
                cut: None,
            });
        }
        let tables: Vec<&Table> = readings.iter().map(|reading| &*reading.table).collect();
        typed.check(&tables)?;
        // An empty collection has no fields yet, and may be the one that a cursor is meant for.
        let is_empty = |table: &&Table| table.columns.is_empty();
        let may_be_meant = tables.iter().any(is_empty) && self.flags.rows.cursor.len() > 1;
        if !tables.iter().all(is_empty) && !may_be_meant {
            cursors.check(&tables)?;
        }
        let whole = tables.iter().filter(|table| table.cursor.as_deref() == Some(""));
        let whole: Vec<&str> = whole.map(|table| table.name.as_str()).collect();
        if !whole.is_empty() {
            messages::note(format_args!(
                "these tables have no cursor, so all their rows are read, and the new or changed ones delivered: {}",
                whole.join(", ")
            ));
        }
        Ok((store, readings))
    }

    /// The type of each column that has one: the table's own, or else the last.
    fn types(&self, mut candidates: Vec<Candidate<'_>>) -> Vec<(String, Type)> {
        candidates.sort_by_key(|candidate| candidate.is_own);
        let mut types: Vec<(String, Type)> = Vec::new();
        for Candidate { column, at, .. } in candidates {
            types.retain(|(other, _)| other != column);
            types.push((column.into(), self.args.types[at].1.clone()));
        }
        types
    }

    fn selection(
        &self,
        name: &TableName,
        types: &[(String, Type)],
        cursors: &[Candidate<'_>],
    ) -> Result<Selection> {
        let (rows, args) = (&self.flags.rows, &self.args);
        let quoting = self.connector.capabilities.quoting;
        let expand = |text: &String| self.clock.expand_in(quoting, text, Some(&name.name), &rows.param);
        let query = self.query.as_ref().map(expand).transpose().context("--query")?;
        let cursor = preferred(cursors).filter(|_| !args.columns.is_empty()).map(String::from);
        let typed = |is_wanted: &dyn Fn(&Type) -> bool| {
            types.iter().filter(|(_, kind)| is_wanted(kind)).map(|(name, _)| name.clone()).collect()
        };
        Ok(Selection {
            subject: query.map_or_else(|| Subject::Table(name.clone()), Subject::Query),
            condition: rows.r#where.as_ref().map(expand).transpose().context("--where")?,
            columns: args.columns.iter().cloned().chain(cursor).collect(),
            cursor: None,
            range: None,
            as_zoneless: typed(&|kind| {
                matches!(kind, Type::Timestamp | Type::Date) && !self.clock.zone_is_given
            }),
            as_text: typed(&|kind| matches!(kind, Type::String(_))),
            as_bytes: typed(&|kind| *kind == Type::Bytes),
            visible_only: rows.visible_only,
            since: self.since,
            until: self.until,
            clock: Some(self.clock),
            split_by: rows.split_by.clone(),
            parallel: args.parallel.map_or(1, Into::into),
            shard: args.shard,
            // One more than the limit shows that the stream is partial.
            limit: args.limit.filter(|_| rows.cursor.is_empty()).map(|limit| limit.saturating_add(1)),
        })
    }

    /// The key of a table's entry in the state. Shards of one table each have their own.
    fn state_key(&self, reading: &Reading) -> String {
        let name = reading.name();
        self.args.shard.map_or_else(|| name.clone(), |shard| format!("{name} {shard}"))
    }

    fn read_state(&self) -> Result<(Option<StateFile>, Saved)> {
        let mut saved = HashMap::new();
        let keep = |key: &str, value: &RawValue| {
            saved.insert(key.to_string(), value.to_owned());
            Ok(())
        };
        let (resolved, typed) = ((self.connector.identity)(&self.location)?, self.location.identity());
        let state = self
            .args
            .state
            .as_ref()
            .map(|path| StateFile::read(path, SourceName { resolved: &resolved, typed: &typed }, keep))
            .transpose()?;
        Ok((state, saved))
    }

    fn read_all(&self, out: &mut Emitter<'_>) -> Result<()> {
        let (state, saved) = self.read_state()?;
        let (mut store, mut readings) = self.open()?;
        if let Some(line) = self.schema(&mut *store, &readings)? {
            out.send(Item::Schema(line))?;
        }
        let appends = self.args.state.as_deref().map(target_appends).transpose()?.unwrap_or_default();
        let mut cursors = Vec::new();
        for reading in &mut readings {
            reading.cut =
                self.narrow(&mut *store, reading, &saved).with_context(|| about(&reading.selection))?;
            let saved = saved.get(&self.state_key(reading)).map(|value| &**value);
            let basis = Basis { saved, appends, key_spelling: store.key_spelling(&reading.selection) };
            let cursor =
                self.cursor(&*store, &reading.table, basis).with_context(|| about(&reading.selection))?;
            reading.selection.cursor = cursor.as_ref().and_then(Cursor::bound);
            cursors.push(cursor);
        }
        let with_cursors = cursors.iter_mut().zip(&readings);
        let with_cursors = with_cursors
            .filter_map(|(cursor, reading)| Some((cursor.as_mut()?, &reading.selection, &*reading.table)));
        cursor::survey(&mut *store, with_cursors.collect()).context("--cursor")?;
        if progress::is_shown() && state.is_none() && self.args.limit.is_none() {
            let rows: Option<u64> = readings.iter().map(|reading| store.estimate(&reading.selection)).sum();
            progress::expect_rows(rows.unwrap_or_default());
        }
        // A limit may end the stream before the later tables.
        if readings.len() > 1 && self.args.limit.is_none() {
            out.send(Item::Upcoming(readings.iter().map(|reading| reading.recast.table.clone()).collect()))?;
        }
        for (mut reading, mut cursor) in readings.into_iter().zip(cursors) {
            out.table(reading.recast.table.clone())?;
            if cursor.is_none() && reading.table.cursor.is_some() {
                continue;
            }
            reading.send(&mut *store, cursor.as_mut(), out).map_err(|error| reading.located(error))?;
            while let Some(cursor) = &mut cursor
                && (cursor.needs_another_pass().with_context(|| about(&reading.selection))?
                    || cursor
                        .has_late_rows(&mut *store, &reading.selection, &reading.table)
                        .with_context(|| about(&reading.selection))?)
            {
                reading.selection.cursor = cursor.bound();
                reading.send(&mut *store, Some(cursor), out).map_err(|error| reading.located(error))?;
            }
            if let Some((cursor, state)) = cursor.zip(state.as_ref()) {
                let value = cursor.finish();
                out.send(Item::State(state.entry(&self.state_key(&reading), &value)?))?;
                if let Some((cut, shard)) = reading.cut.as_ref().zip(self.args.shard) {
                    out.send(Item::State(
                        state.entry(&ranges::state_key(&reading.name(), shard.count), cut)?,
                    ))?;
                }
            }
        }
        Ok(())
    }

    fn schema(&self, store: &mut dyn RowSource, readings: &[Reading]) -> Result<Option<SchemaLine>> {
        let mut scope =
            Scope { tables: Vec::new(), whole: Vec::new(), every_schema: false, names_have_schemas: false };
        for Reading { selection, table, .. } in readings {
            let Subject::Table(name) = &selection.subject else { return Ok(None) };
            scope.tables.push((name, table));
            scope.names_have_schemas |= table.schema.is_some();
        }
        for pattern in self.wanted.iter().filter(|pattern| pattern.name == "*") {
            match pattern.schema.as_deref() {
                Some("*") => scope.every_schema = true,
                None if self.flags.rows.all_schemas => scope.every_schema = true,
                None => scope.whole.push(store.default_schema()?.unwrap_or_default()),
                Some(schema) if !schema.contains('*') => scope.whole.push(schema.into()),
                Some(_) => {
                    scope.whole.extend(scope.tables.iter().filter_map(|(name, _)| name.schema.clone()))
                }
            }
        }
        store.schema(&scope).context("reading the schema")
    }

    /// `None` without `--cursor`, and for an empty collection, which has no fields to go by.
    fn cursor(&self, store: &dyn RowSource, table: &Table, basis: Basis<'_>) -> Result<Option<Cursor>> {
        let Some(name) = table.cursor.as_ref().filter(|_| !table.columns.is_empty()) else { return Ok(None) };
        let column = table.names().position(|column| column == name);
        let is_ordered = column.is_some_and(|at| store.can_bound(&table.columns[at]));
        Cursor::new(column, is_ordered, table, &self.flags.rows, self.query.as_deref(), &self.clock, basis)
            .map(Some)
    }

    fn located(&self, error: Error) -> Error {
        if matches!(error.kind(), Kind::Stopped | Kind::PipeClosed) {
            error
        } else {
            error.context(&self.location)
        }
    }
}

/// The cursor that names the table, or else the first.
fn preferred<'a>(cursors: &[Candidate<'a>]) -> Option<&'a str> {
    cursors.iter().find(|cursor| cursor.is_own).or(cursors.first()).map(|cursor| cursor.column)
}

impl Reading {
    fn name(&self) -> String {
        match &self.selection.subject {
            Subject::Table(name) => name.to_string(),
            Subject::Query(_) => self.table.name.clone(),
        }
    }

    /// A reject has named its table already.
    fn located(&self, error: Error) -> Error {
        let position = format!("{}, line ", self.table.name);
        if error.message().contains(&position) { error } else { error.context(about(&self.selection)) }
    }

    fn send(
        &self,
        store: &mut dyn RowSource,
        mut cursor: Option<&mut Cursor>,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let source: Option<Arc<str>> = Some(self.table.name.as_str().into());
        out.source(source.clone())?;
        if cursor.is_none() && self.recast.changes_nothing() {
            store.read(&self.selection, &self.table, out)?;
            return out.flush();
        }
        let mut stored = Emitter::new(|item| match item {
            Item::Table(_) => Ok(()),
            Item::Records(batch) => {
                let mut due = batch
                    .records()
                    .filter(|&record| cursor.as_mut().is_none_or(|cursor| cursor.admit(record)));
                if self.recast.changes_nothing() {
                    due.try_for_each(|record| out.copy(record))
                } else {
                    due.try_for_each(|record| self.recast.pass(record, out))
                }
            }
            item => out.send(item),
        });
        stored.table(self.table.clone())?;
        stored.source(source)?;
        store.read(&self.selection, &self.table, &mut stored)?;
        stored.flush()
    }
}

/// Connects with no flags, and counts the tables.
pub fn count_tables(connector: &RowStore, location: &Location) -> Result<u64> {
    let untyped = TableReadArgs::augment_args(clap::Command::new("")).try_get_matches_from([""])?;
    Ok((connector.source)(location, &Flags(untyped))?.list(None)?.len() as u64)
}

fn about(selection: &Selection) -> String {
    match &selection.subject {
        Subject::Table(name) => format!("table {name}"),
        Subject::Query(_) => "the query".into(),
    }
}

impl Source for TableSource {
    fn subject(&self) -> String {
        self.connector.capabilities.name.into()
    }

    fn amend(&self, begin: &mut Begin) {
        begin.subset |= !self.flags.rows.cursor.is_empty();
        begin.ranges = self.ranges.digest();
        if let Some(job) = &self.changes {
            begin.require(cdm_stream::CHANGES);
            (begin.job, begin.follow) = (Some(job.clone()), self.flags.rows.follow);
            if begin.follow {
                begin.require(cdm_stream::CHECKPOINTS);
            }
        }
    }

    fn run_instead(&mut self) -> Option<Result<()>> {
        if let Some(count) = self.flags.rows.find_ranges {
            return Some(self.print_ranges(count.get()).map_err(|error| self.located(error)));
        }
        let job = self.changes.as_ref().filter(|_| self.flags.rows.release)?;
        Some(self.release(job).map_err(|error| self.located(error)))
    }

    fn read(&mut self, out: &mut Emitter<'_>) -> Result<End> {
        let outcome = match &self.changes {
            Some(job) => self.read_changes(job, out),
            None if let Some(resume) = &self.resume => self.read_resuming(resume.clone(), out),
            None => self.read_all(out),
        };
        outcome.map_err(|error| self.located(error))?;
        Ok(End::default())
    }

    fn describe(&mut self, out: &mut Emitter<'_>) -> Result<()> {
        if let Some(job) = &self.changes {
            return self.describe_changes(job, out).map_err(|error| self.located(error));
        }
        let (_, readings) = self.open().map_err(|error| self.located(error))?;
        readings.into_iter().try_for_each(|reading| out.table(reading.recast.table))
    }
}
