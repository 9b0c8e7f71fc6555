//! Reads tables and queries from one snapshot, over one connection or several.

use std::sync::Arc;

use cdm_base::{Context, Result};
use cdm_clock::Zone;
use cdm_rows::ranges::Cut;
use cdm_rows::sql::{self, Dialect, Rows};
use cdm_rows::{CursorBound, Listed, RowSource, Scope, Selection, Subject, TableName, Writers, parallel};
use cdm_schema::Schema;
use cdm_stage::messages;
use cdm_stream::{Column, Emitter, Item, Raw, Reject, SchemaLine, Shard, Table, Type, json};

use crate::cut::{self, Cutter};
use crate::{Connection, cursor, scratch};

pub trait Reader: Connection + Dialect + Sized {
    /// See [`RowSource::list`].
    fn list(&mut self, every_schema: bool) -> Result<Vec<Listed>>;

    /// See [`RowSource::default_schema`].
    fn default_schema(&mut self) -> Result<Option<String>>;

    /// See [`RowSource::check_listing`].
    fn check_listing(&mut self, _schema: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// See [`RowSource::may_read`].
    fn may_read(&mut self, name: &TableName) -> Result<bool>;

    /// See [`RowSource::exclude`].
    fn exclude(&mut self, _names: &[TableName]) {}

    /// Called once, before the first `describe`. It holds for the further connections too.
    /// Without a zone the session keeps the server's.
    fn set_up(&mut self, zone: Option<Zone>, visible_only: bool) -> Result<()>;

    /// Respells the user's condition and query where this session would read them otherwise than
    /// the server's own client.
    fn respell(&mut self, _selection: &mut Selection) -> Result<()> {
        Ok(())
    }

    /// Every column, each with its native type. Fails if the read would not be whole.
    fn describe(&mut self, selection: &Selection) -> Result<Table>;

    /// See [`RowSource::schema`].
    fn schema(&mut self, scope: &Scope<'_>) -> Result<Option<Schema>>;

    /// A condition that keeps out of a table the rows that are read under another name.
    fn own_rows(&self, _name: &TableName) -> Option<String> {
        None
    }

    fn estimate(&mut self, name: &TableName) -> Option<u64>;

    /// Some of `rows`, from about `wanted` rows all over their table. `None` if that would save nothing.
    fn sample(&mut self, name: &TableName, rows: &Rows, wanted: u64) -> Result<Option<Rows>>;

    /// See [`RowSource::changes`].
    fn changes(&mut self) -> Option<&mut dyn cdm_rows::changes::ChangeLog> {
        None
    }

    /// Takes the snapshot that all of `subjects` are read from. Returns `more` further connections
    /// that see the same one, or none if the server cannot arrange that.
    fn open_snapshot(&mut self, subjects: &[Subject], more: usize) -> Result<Vec<Self>>;

    /// What to select for a column.
    fn expression(&self, column: &Column) -> String {
        self.quote(&column.name)
    }

    /// A value of the column, as SQL.
    fn literal(&self, column: &Column, value: Raw<'_>) -> Result<String>;

    /// Emits the rows of `select` as they arrive. A string column takes any value as text.
    fn stream(&mut self, select: &str, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()>;

    /// See [`RowSource::can_bound`].
    fn can_bound(&self, column: &Column) -> bool;

    fn writers(&mut self) -> Result<Writers>;

    /// Whether READ UNCOMMITTED shows the rows of open transactions.
    const READS_UNCOMMITTED: bool;

    /// Begins a transaction in which a user's query cannot write.
    const BEGIN_READ_ONLY: &'static str = "START TRANSACTION READ ONLY";

    /// Whether a query loses its order when it is put inside another.
    const SUBQUERY_LOSES_ORDER: bool;

    /// Where it does: the statement that gives all of a query's rows in their order.
    fn in_order(&mut self, query: &str, _table: &Table) -> Result<String> {
        Ok(query.into())
    }
}

pub struct ServerSource<R> {
    main: R,
    /// `None` until the snapshot is taken.
    others: Option<Vec<R>>,
    subjects: Vec<Subject>,
    /// All the columns of each subject.
    wholes: Vec<Table>,
    /// The server has not said which transactions are open.
    hides_writers: bool,
}

impl<R: Reader> ServerSource<R> {
    pub fn new(main: R) -> Self {
        Self { main, others: None, subjects: Vec::new(), wholes: Vec::new(), hides_writers: false }
    }

    /// The selection as this server needs it spelled.
    fn respelled(&mut self, selection: &Selection) -> Result<Selection> {
        if self.subjects.is_empty() {
            self.main.set_up(selection.clock.and_then(|clock| clock.given_zone()), selection.visible_only)?;
        }
        let mut selection = selection.clone();
        self.main.respell(&mut selection)?;
        Ok(selection)
    }

    fn whole(&mut self, selection: &Selection) -> Result<Table> {
        let subject = &selection.subject;
        if let Some(at) = self.subjects.iter().position(|known| known == subject) {
            return Ok(self.wholes[at].clone());
        }
        let whole = self.main.describe(selection)?;
        self.subjects.push(subject.clone());
        self.wholes.push(whole.clone());
        Ok(whole)
    }

    /// Divides `rows` at the quantiles of `column`.
    fn split(&mut self, rows: &Rows, column: &Column, parts: usize) -> Result<Vec<Rows>> {
        let main = &mut self.main;
        let (name, list) = (main.quote(&column.name), main.expression(column));
        let count = main.value(&rows.select(&format!("COUNT({name})")))?.unwrap_or_default().parse()?;
        let table = Arc::new(Table::new("", vec![column.clone()]));
        rows.split(&name, &list, count, parts, |ordered, offset| {
            let select = &main.one_row(ordered, offset);
            let mut point = None;
            let mut out = Emitter::new(|item| {
                if let Item::Records(batch) = item {
                    point = batch.record(0).get(0).map(|value| value.json().to_string());
                }
                Ok(())
            });
            out.table(table.clone())?;
            main.stream(select, &table, &mut out)?;
            out.flush()?;
            drop(out);
            // Any points divide the rows correctly, so one that has no literal is done without.
            Ok(point.and_then(|json| main.literal(column, Raw::trusted(&json)).ok()))
        })
    }
}

impl<R: Reader> RowSource for ServerSource<R> {
    fn list(&mut self, schema: Option<&str>) -> Result<Vec<Listed>> {
        let mut tables = self.main.list(schema.is_some())?;
        tables.retain(|table| scratch::owner(&table.name.name).is_none());
        tables.retain(|table| table.name.name != cdm_rows::apply::POSITIONS);
        Ok(tables)
    }

    fn default_schema(&mut self) -> Result<Option<String>> {
        self.main.default_schema()
    }

    fn check_listing(&mut self, schema: Option<&str>) -> Result<()> {
        self.main.check_listing(schema)
    }

    fn may_read(&mut self, name: &TableName) -> Result<bool> {
        self.main.may_read(name)
    }

    fn exclude(&mut self, names: &[TableName]) {
        self.main.exclude(names);
    }

    fn describe(&mut self, selection: &Selection) -> Result<Table> {
        let selection = &self.respelled(selection)?;
        let mut table = self.whole(selection)?;
        sql::split_column(selection, &table)?;
        for name in &selection.as_text {
            if let Some(column) = table.position(name).map(|at| &mut table.columns[at])
                && has_values_beyond(&column.kind)
            {
                column.kind = Type::TEXT;
            }
        }
        match selection.subject {
            Subject::Query(_) if R::SUBQUERY_LOSES_ORDER => Ok(table),
            _ => selection.project(table),
        }
    }

    fn schema(&mut self, scope: &Scope<'_>) -> Result<Option<SchemaLine>> {
        self.main.schema(scope).transpose().map(Schema::line).transpose()
    }

    fn read(&mut self, selection: &Selection, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()> {
        let selection = &self.respelled(selection)?;
        let whole = self.whole(selection)?;
        if self.others.is_none() {
            self.others = Some(self.main.open_snapshot(&self.subjects, selection.parallel - 1)?);
        }
        let connections = 1 + self.others.as_ref().map_or(0, Vec::len);
        let mut rows = Rows::new(&self.main, selection, table, &whole)?;
        if let Subject::Table(name) = &selection.subject
            && let Some(condition) = self.main.own_rows(name)
        {
            rows = rows.and(condition);
        }
        let list =
            table.columns.iter().map(|column| self.main.expression(column)).collect::<Vec<_>>().join(", ");
        let parts = match sql::split_column(selection, &whole)? {
            Some(column) if connections > 1 => self.split(&rows, column, connections).context("splitting")?,
            _ => {
                if connections > 1 {
                    let name = &table.name;
                    messages::warn(format_args!(
                        "{name} has no key, so one connection reads it; see --split-by"
                    ));
                }
                let is_whole =
                    selection.condition.is_none() && selection.cursor.is_none() && selection.shard.is_none();
                let select = match &selection.subject {
                    Subject::Query(text) if is_whole && R::SUBQUERY_LOSES_ORDER => {
                        self.main.in_order(text, table)?
                    }
                    _ => rows.select(&list),
                };
                return self.main.stream(&select, table, out);
            }
        };
        let readers = std::iter::once(&mut self.main).chain(self.others.iter_mut().flatten());
        let parts = readers.zip(parts.iter().map(|part| part.select(&list))).collect();
        parallel::read(parts, table, out, |(reader, select), out| reader.stream(&select, table, out))
    }

    fn key_range(
        &mut self,
        selection: &Selection,
        from: &[String],
        count: u64,
    ) -> Result<Option<cdm_rows::KeyRange>> {
        let selection = &self.respelled(selection)?;
        let whole = self.whole(selection)?;
        if self.others.is_none() {
            self.others = Some(self.main.open_snapshot(&self.subjects, selection.parallel - 1)?);
        }
        let rows = Rows::new(&self.main, selection, &whole, &whole)?;
        cdm_rows::ranges::next(&mut crate::ranges::ServerKeys(&mut self.main), &rows, &whole, from, count)
    }

    fn cut(&mut self, selection: &Selection, count: u32, is_kept: bool) -> Result<Option<Cut>> {
        let selection = &self.respelled(selection)?;
        let whole = self.whole(selection)?;
        let Subject::Table(table) = &selection.subject else { return Ok(None) };
        let Some(column) = sql::split_column(selection, &whole)? else {
            return Ok(Some(Cut::Whole { shard: 0 }));
        };
        if self.others.is_none() {
            self.others = Some(self.main.open_snapshot(&self.subjects, 0)?);
        }
        let rows = Rows::new(&self.main, selection, &whole, &whole)?;
        let is_indexed = whole.key.first() == Some(&column.name);
        let mut cutter = Cutter { reader: &mut self.main, table, rows, column, is_indexed, count };
        match cutter.even()? {
            None if !is_kept => cutter.sampled(),
            even => Ok(even),
        }
    }

    fn range_of(&mut self, selection: &Selection, cut: &Cut, shard: Shard) -> Result<Option<String>> {
        let selection = &self.respelled(selection)?;
        let whole = self.whole(selection)?;
        cut::range_of(&self.main, &whole, cut, shard)
    }

    fn among_keys(
        &mut self,
        selection: &Selection,
        keys: &[Vec<String>],
        below: &[String],
    ) -> Result<Option<String>> {
        let selection = &self.respelled(selection)?;
        let whole = self.whole(selection)?;
        cdm_rows::ranges::among(&crate::ranges::ServerKeys(&mut self.main), &whole, keys, below).map(Some)
    }

    fn can_bound(&self, column: &Column) -> bool {
        self.main.can_bound(column)
    }

    fn writers(&mut self) -> Result<Writers> {
        self.main.writers().inspect(|writers| self.hides_writers = *writers == Writers::Unknown)
    }

    fn count_below(
        &mut self,
        selection: &Selection,
        table: &Table,
        bounds: &[CursorBound],
    ) -> Result<Option<(String, Vec<u64>)>> {
        if !self.hides_writers {
            return Ok(None);
        }
        let selection = &self.respelled(selection)?;
        let whole = self.whole(selection)?;
        let rows = Rows::new(&self.main, selection, table, &whole)?;
        let counts = self.main.query(&cursor::count_below(&self.main, &rows, table, bounds)?)?.concat();
        Ok(Some((rows.select("*"), counts.iter().map(|count| count.parse()).collect::<Result<_, _>>()?)))
    }

    fn greatest(&mut self, selection: &Selection, table: &Table, column: usize) -> Result<Option<String>> {
        let selection = &self.respelled(selection)?;
        let whole = self.whole(selection)?;
        let rows = Rows::new(&self.main, selection, table, &whole)?;
        cursor::greatest(&mut self.main, &rows, &table.columns[column])
    }

    fn has_uncommitted(
        &mut self,
        selection: &Selection,
        table: &Table,
        column: usize,
        below: &str,
    ) -> Result<bool> {
        let selection = &self.respelled(selection)?;
        let whole = self.whole(selection)?;
        let rows = Rows::new(&self.main, selection, table, &whole)?;
        cursor::has_uncommitted(&mut self.main, &rows, &table.columns[column], below)
    }

    fn changes(&mut self) -> Option<&mut dyn cdm_rows::changes::ChangeLog> {
        self.main.changes()
    }

    fn estimate(&mut self, selection: &Selection) -> Option<u64> {
        let is_whole =
            selection.condition.is_none() && selection.shard.is_none() && selection.range.is_none();
        match &selection.subject {
            Subject::Table(name) if is_whole => self.main.estimate(name),
            _ => None,
        }
    }
}

/// Whether a server's type can have values that the stream's lacks: NaN, a zero date, a very deep document.
fn has_values_beyond(kind: &Type) -> bool {
    use Type::*;
    matches!(kind, Decimal(_) | Date | Time | Timestamp | TimestampTz | List(_) | Json)
}

/// The reject for a row with a value that its column's type cannot express. `values` has each
/// value's JSON, or else the reason and the server's text for it.
pub fn unreadable_row(
    table: &Arc<Table>,
    line: u64,
    values: impl Iterator<Item = Result<String, (String, String)>>,
) -> Reject {
    let (mut reject, mut members) = (Reject::default(), Vec::new());
    for (column, value) in table.columns.iter().zip(values) {
        let json = value.unwrap_or_else(|(reason, text)| {
            if reject.field.is_none() {
                reject = Reject::new(reason).field(&column.name, Some(&text));
            }
            json::quote(&text)
        });
        members.push(format!("{}:{json}", json::quote(&json::wire_name(&column.name))));
    }
    reject.at(Some(&table.name), line).record(table, &format!("{{{}}}", members.join(",")))
}

/// Makes a listing of rows of schema, table, parent's schema and parent, in which a table's rows are adjacent.
pub fn listing(rows: &[Vec<String>], every_schema: bool) -> Vec<Listed> {
    let name = |parts: &[String]| TableName {
        schema: every_schema.then(|| parts[0].clone()),
        name: parts[1].clone(),
    };
    let table = |rows: &[Vec<String>]| {
        let with_parent = rows.iter().filter(|row| !row[3].is_empty() && (every_schema || row[2] == row[0]));
        Listed { name: name(&rows[0]), parents: with_parent.map(|row| name(&row[2..])).collect() }
    };
    rows.chunk_by(|first, second| first[..2] == second[..2]).map(table).collect()
}
