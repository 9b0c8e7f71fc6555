//! Reading rows, cells and data points.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use cdm_base::{Context, Error, Result, fail, usage};
use cdm_bulk::Generation;
use cdm_links::Location;
use cdm_rows::{Listed, RowSource, Selection, Subject, TableName, parallel};
use cdm_stream::{Column, Emitter, Table, Type};
use xxhash_rust::xxh3::xxh3_64;

use crate::attributes::{self, Attributes};
use crate::catalog::{KeyColumn, NAME_RULE, Schema, is_name};
use crate::claim::{self, Claims};
use crate::client::Client;
use crate::decode::{Decoder, Sample, key_column};
use crate::flags::Layout::{Cells, Rows, Timeseries};
use crate::flags::{Layout, ReadArgs};
use crate::messages::*;
use crate::plain::{Cell, Datum, Kind, Row};
use crate::range::Range;
use crate::scan::{LARGEST_PAGE, Scan, range_request, series_request};
use crate::{COLUMN, TIMESTAMP, TYPE, VALUE, series};

const SAMPLE_ROWS: usize = 1000;
/// More pieces than workers, so that one which draws a small piece takes another.
const PIECES_PER_WORKER: usize = 4;

pub fn source(location: &Location, args: &ReadArgs) -> Result<Box<dyn RowSource>> {
    Ok(Box::new(Instance { client: Client::new(location)?, args: args.clone(), attributes: HashMap::new() }))
}

struct Instance {
    client: Client,
    args: ReadArgs,
    /// For each time-series table that has been described.
    attributes: HashMap<String, Arc<Attributes>>,
}

/// One table's selection, with the flags checked against it.
struct Reading<'a> {
    client: &'a Client,
    args: &'a ReadArgs,
    selection: &'a Selection,
    name: &'a str,
    layout: Layout,
    /// Empty for a time-series table.
    key: Vec<KeyColumn>,
    schema: Schema,
    attributes: Arc<Attributes>,
}

impl Instance {
    fn reading<'a>(&'a self, selection: &'a Selection) -> Result<Reading<'a>> {
        let Subject::Table(TableName { name, .. }) = &selection.subject else {
            usage!("Tablestore has no queries")
        };
        let Some(schema) = self.client.schema(name)? else { fail!("there is no such table") };
        let args = &self.args;
        let layout = args.ots_layout.unwrap_or(if schema.wide.is_some() { Rows } else { Timeseries });
        if (layout == Timeseries) == schema.wide.is_some() {
            usage!("--ots-layout {layout} is not for this kind of table");
        }
        layout.refuse_others(&[
            ("--ots-begin", args.ots_begin.is_some(), &[Rows, Cells]),
            ("--ots-end", args.ots_end.is_some(), &[Rows, Cells]),
            ("--ots-split", args.ots_split.is_some(), &[Rows, Cells]),
            ("--ots-max-versions", args.ots_max_versions.is_some(), &[Cells]),
            ("--ots-measurement", args.ots_measurement.is_some(), &[Timeseries]),
            ("--ots-tags", !args.ots_tags.is_empty(), &[Timeseries]),
            ("--since", selection.since.is_some(), &[Cells, Timeseries]),
            ("--until", selection.until.is_some(), &[Cells, Timeseries]),
        ])?;
        if selection.until.is_some_and(|until| until.timestamp_micros() <= 0) {
            usage!("--until must be after the start of 1970");
        }
        let key = schema.wide.clone().map(|wide| wide.key).unwrap_or_default();
        for (at, column) in args.ots_columns.iter().enumerate() {
            if !is_name(column) {
                usage!("--ots-columns {column:?}: {NAME_RULE}");
            } else if args.ots_columns[..at].contains(column) {
                usage!("--ots-columns names {column:?} twice");
            } else if layout == Cells && key.iter().any(|part| part.name == *column) {
                usage!("--ots-columns: {column:?} is part of the key, which every cell has");
            }
        }
        let attributes = self.attributes.get(name).cloned().unwrap_or_default();
        Ok(Reading { client: &self.client, args, selection, name, layout, key, schema, attributes })
    }
}

impl Reading<'_> {
    fn expanded(&self, flag: &Option<String>) -> Result<Option<String>> {
        flag.as_ref().map(|text| self.selection.expand(text)).transpose()
    }

    /// `--since` and `--until` in steps of so many nanoseconds. Rounding both up keeps the start in and the end out.
    fn times(&self, step: u128) -> Option<TimeRange> {
        let steps = |time: chrono::DateTime<_>| {
            let nanoseconds =
                i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos());
            i64::try_from(nanoseconds.max(0).unsigned_abs().div_ceil(step)).unwrap_or(i64::MAX)
        };
        let (since, until) = (self.selection.since.map(steps), self.selection.until.map(steps));
        since
            .or(until)
            .map(|_| TimeRange { start_time: since.unwrap_or(0), end_time: until.unwrap_or(i64::MAX) })
    }

    /// Divides the selection into about `count` scans, unless `--ots-split` says where.
    fn scans(&self, count: usize, columns: Option<&[String]>) -> Result<Vec<Scan>> {
        if self.layout == Timeseries {
            return self.series_scans(count);
        }
        let (begin, end) = (self.expanded(&self.args.ots_begin)?, self.expanded(&self.args.ots_end)?);
        let range = Range::parse(&self.key, &begin.unwrap_or_default(), &end.unwrap_or_default())?;
        let pieces = match self.expanded(&self.args.ots_split)? {
            Some(points) => range.split_at(&points, &self.key[0]).context("--ots-split")?,
            None => range.split_evenly(count, |piece| {
                Scan::Range(range_request(self.name, &self.key, piece, Some(&[]))).first(self.client)
            })?,
        };
        let max_versions =
            if self.layout == Cells { self.args.ots_max_versions.unwrap_or(i32::MAX) } else { 1 };
        let scan = |piece| {
            let request = range_request(self.name, &self.key, piece, columns);
            Scan::Range(GetRangeRequest { max_versions, time_range: self.times(1_000_000), ..request })
        };
        Ok(pieces.iter().map(scan).collect())
    }

    fn series_scans(&self, count: usize) -> Result<Vec<Scan>> {
        let request = SplitTimeseriesScanTaskRequest {
            table_name: self.name.into(),
            measurement_name: self.expanded(&self.args.ots_measurement)?.filter(|name| !name.is_empty()),
            split_count_hint: count as i32,
        };
        let splits: SplitTimeseriesScanTaskResponse =
            self.client.call("SplitTimeseriesScanTask", &request)?;
        let (start_time_us, end_time_us) =
            self.times(1_000).map(|times| (times.start_time, times.end_time)).unzip();
        let whole = ScanTimeseriesDataRequest { start_time_us, end_time_us, ..series_request(self.name) };
        let scan =
            |split| Scan::Series(ScanTimeseriesDataRequest { split_info: Some(split), ..whole.clone() });
        Ok(splits.split_infos.into_iter().map(scan).collect())
    }

    fn named_columns(&self) -> Option<Vec<String>> {
        let named =
            self.args.ots_columns.iter().filter(|&name| self.key.iter().all(|part| part.name != *name));
        (!self.args.ots_columns.is_empty()).then(|| named.cloned().collect())
    }

    fn sample(&self) -> Result<Sample> {
        let (mut sample, mut seen, named) = (Sample::default(), 0, self.named_columns());
        named.iter().flatten().for_each(|name| sample.add(name, None));
        for scan in self.scans(1, named.as_deref())? {
            scan.pages(self.client, SAMPLE_ROWS as i32, |rows| {
                seen += rows.len();
                for row in rows {
                    let row = if self.layout == Timeseries {
                        series::point(&row, &[]).unwrap_or_default()
                    } else {
                        row
                    };
                    let is_wanted =
                        |name| named.as_ref().is_none_or(|named| named.iter().any(|known| known == name));
                    for cell in row.cells.iter().filter(|cell| is_wanted(cell.name)) {
                        sample.add(cell.name, cell.value.as_ref().and_then(Datum::kind));
                    }
                }
                Ok(seen < SAMPLE_ROWS)
            })?;
            if seen >= SAMPLE_ROWS {
                break;
            }
        }
        Ok(sample)
    }

    fn table(&self) -> Result<Table> {
        let mut columns: Vec<Column> =
            self.key.iter().map(|part| key_column(&part.name, part.kind)).collect();
        match self.layout {
            Rows => {}
            Cells => columns.extend([key_column(COLUMN, Kind::String), key_column(TIMESTAMP, Kind::Integer)]),
            Timeseries => columns.extend(series::KEY.map(|(name, kind)| key_column(name, kind))),
        }
        let key = columns.iter().map(|column| column.name.clone()).collect();
        let mut table = Table { key, ..Table::new(self.name, columns) };
        if self.layout == Cells {
            table.columns.extend([VALUE, TYPE].map(|name| Column::new(name, Type::TEXT)));
            return Ok(table);
        }
        table.columns.extend(self.args.ots_tags.iter().map(|tag| Column::new(tag, Type::TEXT)));
        table
            .columns
            .extend((!self.attributes.is_empty()).then(|| Column::new(attributes::FIELD, Type::TEXT)));
        let fixed = table.columns.clone();
        table
            .columns
            .extend(self.sample()?.columns().filter(|column| fixed.iter().all(|it| it.name != column.name)));
        table.open = self.args.ots_columns.is_empty() && self.selection.columns.is_empty();
        if !self.selection.columns.is_empty() {
            let needed = self
                .selection
                .project(table.clone())
                .context("--columns (name a rare one in --ots-columns)")?;
            table.columns.retain(|column| fixed.contains(column) || needed.columns.contains(column));
        } else if table.open {
            table.columns.truncate(cdm_stream::MAX_COLUMNS);
        }
        Ok(table)
    }

    fn emit(
        &self,
        row: &Row<'_>,
        decoder: &Decoder<'_>,
        lines: &AtomicU64,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let line = || lines.fetch_add(1, Ordering::Relaxed) + 1;
        match self.layout {
            Rows => decoder.row(row, line(), out),
            Cells => {
                let named = &self.args.ots_columns;
                let mut cells = row
                    .cells
                    .iter()
                    .filter(|cell| named.is_empty() || named.iter().any(|name| name == cell.name));
                cells.try_for_each(|cell| decoder.cell(&row.key, cell, line(), out))
            }
            Timeseries => match series::point(row, &self.args.ots_tags) {
                Some(mut point) => {
                    if !self.attributes.is_empty()
                        && let Some(own) = self.attributes.get(&attributes::series_of(&point))
                    {
                        point.cells.push(Cell::new(attributes::FIELD, Datum::text(own.as_str())));
                    }
                    decoder.row(&point, line(), out)
                }
                None => {
                    out.reject(decoder.reject(&row.key, &row.cells, line(), "its tags or time are malformed"))
                }
            },
        }
    }
}

impl RowSource for Instance {
    fn list(&mut self, _schema: Option<&str>) -> Result<Vec<Listed>> {
        let listed = |name| Listed { name: TableName::bare(name), parents: Vec::new() };
        Ok(self.client.tables()?.into_iter().map(listed).collect())
    }

    fn check_listing(&mut self, _schema: Option<&str>) -> Result<()> {
        match self.client.series_tables()?.map_err(Error::from) {
            Err(error) if claim::is_denial(&error) => {
                Err(error
                    .context("this key may not list time-series tables; --visible-only reads the others"))
            }
            _ => Ok(()),
        }
    }

    fn describe(&mut self, selection: &Selection) -> Result<Table> {
        let mut reading = self.reading(selection)?;
        let has_them =
            |names: &[String]| names.is_empty() || names.iter().any(|name| name == attributes::FIELD);
        if reading.layout == Timeseries && has_them(&self.args.ots_columns) && has_them(&selection.columns) {
            reading.attributes = attributes::load(&self.client, reading.name, selection.visible_only)?.into();
        }
        if reading.layout == Cells {
            // Cells need no sample, but a mistake in the range must still show before anything is read.
            reading.scans(1, None)?;
        }
        let mut table = reading.table()?;
        reading.schema.attach(&mut table)?;
        let (name, attributes) = (reading.name.to_string(), reading.attributes);
        self.attributes.insert(name, attributes);
        Ok(table)
    }

    fn read(&mut self, selection: &Selection, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()> {
        let reading = self.reading(selection)?;
        let columns = match reading.layout {
            Rows if !table.open => Some(table.names().skip(reading.key.len()).map(String::from).collect()),
            _ => reading.named_columns(),
        };
        let count = if selection.parallel > 1 { selection.parallel * PIECES_PER_WORKER } else { 1 };
        let scans = reading.scans(count, columns.as_deref())?;
        let limit = selection.limit.filter(|_| selection.shard.is_none());
        let page = limit.map_or(LARGEST_PAGE, |limit| limit.clamp(100, LARGEST_PAGE as u64) as i32);
        let (next, lines, decoder) = (AtomicUsize::new(0), AtomicU64::new(0), Decoder::new(table));
        let is_ours = |row: &&Row<'_>| {
            selection
                .shard
                .is_none_or(|shard| xxh3_64(row.identity) % u64::from(shard.count) == u64::from(shard.index))
        };
        let work = |(), out: &mut Emitter<'_>| {
            while let Some(scan) = scans.get(next.fetch_add(1, Ordering::Relaxed)) {
                scan.clone().pages(reading.client, page, |rows| {
                    rows.iter()
                        .filter(is_ours)
                        .try_for_each(|row| reading.emit(row, &decoder, &lines, out))?;
                    Ok(true)
                })?;
            }
            Ok(())
        };
        let generation = || Claims(self.client.clone()).generation(reading.name);
        Generation::guard_read(selection.visible_only, generation, || {
            match selection.parallel.min(scans.len()) {
                ..=1 => work((), out),
                workers => parallel::read(vec![(); workers], table, out, work),
            }
        })
    }
}
