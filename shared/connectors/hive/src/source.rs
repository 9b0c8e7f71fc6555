//! Reading a table, some of its partitions, or a query.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use cdm_base::{Context, Result, fail};
use cdm_links::Location;
use cdm_rows::sql::{self, Dialect, Rows};
use cdm_rows::{CursorBound, Listed, RowSource, Selection, Subject, TableName, parallel};
use cdm_stream::{Column, Emitter, Raw, Reject, Shard, Table, Type};

use crate::catalog::{self, Described};
use crate::partition::Scope;
use crate::quoting::Hive;
use crate::session::Session;
use crate::{HiveReadArgs, decode, types};

pub fn source(location: &Location, args: &HiveReadArgs) -> Result<Box<dyn RowSource>> {
    let session = Session::open(location)?;
    Ok(Box::new(Source { session, location: location.clone(), args: args.clone(), known: Vec::new() }))
}

struct Source {
    session: Session,
    location: Location,
    args: HiveReadArgs,
    known: Vec<(Subject, Described)>,
}

impl Source {
    fn whole(&mut self, subject: &Subject) -> Result<Described> {
        if let Some((_, described)) = self.known.iter().find(|(known, _)| known == subject) {
            return Ok(described.clone());
        }
        let described = match subject {
            Subject::Table(name) => match self.session.find(name)? {
                Some(described) => described,
                None => fail!("there is no table {name}"),
            },
            Subject::Query(_) => self.describe_query(&sql::subject(&Hive, subject))?,
        };
        self.known.push((subject.clone(), described.clone()));
        Ok(described)
    }

    fn describe_query(&mut self, subject: &str) -> Result<Described> {
        let query = format!("SELECT * FROM {subject} LIMIT 0");
        let mut columns = self.session.execute(&query)?.columns()?;
        if self.session.is_spark {
            let whole_types = self.session.texts(&format!("DESCRIBE QUERY {query}"))?;
            for ((_, native), row) in columns.iter_mut().zip(whole_types) {
                *native = row.into_iter().nth(1).unwrap_or_default();
            }
        }
        let column = |(name, native): &(String, String)| {
            catalog::column(name.strip_prefix("cdm_query.").unwrap_or(name), native)
        };
        Ok(Described { table: Table::new("", columns.iter().map(column).collect()), ..Described::default() })
    }

    fn scope(&self, selection: &Selection, whole: &Described) -> Result<Scope> {
        let specs: Result<Vec<_>> =
            self.args.hive_partition.iter().map(|spec| selection.expand(spec)).collect();
        Scope::new(&specs.context("--hive-partition")?, whole)
    }

    fn rows(&mut self, selection: &Selection, table: &Table) -> Result<Rows> {
        let mut whole = self.whole(&selection.subject)?;
        // Hive has no keys, so the first column divides the rows unless --split-by names another.
        whole.table.key = whole.table.names().take(1).map(Into::into).collect();
        let partitions = self.scope(selection, &whole)?.condition(&whole);
        let rows = Rows::new(&Hive, selection, table, &whole.table)?;
        Ok(partitions.iter().fold(rows, |rows, condition| rows.and(condition)))
    }

    /// What to select so that the column's text is not ambiguous.
    fn expression(&self, column: &Column) -> Result<String> {
        let (name, kind, is_spark) = (Hive.quote(&column.name), &column.kind, self.session.is_spark);
        if !types::is_nested(kind) {
            return Ok(name);
        }
        if types::holds(kind, &|leaf, is_key| {
            types::is_nested(leaf) || *leaf == Type::Bytes && (is_key || !is_spark)
        }) {
            fail!(
                "the server cannot send what is inside column {:?} exactly; convert it in a --query",
                column.name
            );
        }
        if !is_spark {
            return Ok(name);
        }
        // Spark prints nested text without escapes, and `to_json` has its own ideas of times and keys.
        let as_text = |leaf: &Type, is_key| {
            if is_key || matches!(leaf, Type::Date | Type::Timestamp) { Type::TEXT } else { leaf.clone() }
        };
        let plain = types::spell(&types::map_leaves(kind, &as_text));
        Ok(format!("to_json(CAST({name} AS {plain}), map('ignoreNullFields', 'false'))"))
    }
}

impl RowSource for Source {
    fn list(&mut self, schema: Option<&str>) -> Result<Vec<Listed>> {
        let databases = match schema {
            Some(_) => self.session.show("DATABASES")?,
            None => vec![self.session.database.clone()],
        };
        let mut listed = Vec::new();
        for database in databases {
            for name in self.session.tables(&database)? {
                let name = TableName { schema: schema.map(|_| database.clone()), name };
                listed.push(Listed { name, parents: Vec::new() });
            }
        }
        Ok(listed)
    }

    fn describe(&mut self, selection: &Selection) -> Result<Table> {
        set_zone(&mut self.session, selection)?;
        let whole = self.whole(&selection.subject)?;
        self.scope(selection, &whole)?;
        let table = selection.project(whole.table)?;
        table.columns.iter().try_for_each(|column| self.expression(column).map(drop))?;
        Ok(table)
    }

    fn count_below(
        &mut self,
        selection: &Selection,
        table: &Table,
        bounds: &[CursorBound],
    ) -> Result<Option<(String, Vec<u64>)>> {
        let count = |bound: &CursorBound| {
            let is_read = Hive.at_least(&table.columns[bound.column], Raw::trusted(&bound.from))?;
            Ok(format!("CAST(COUNT(CASE WHEN NOT ({is_read}) THEN 1 END) AS string)"))
        };
        let list = bounds.iter().map(count).collect::<Result<Vec<_>>>()?;
        let rows = self.rows(selection, table)?;
        let counts = self.session.texts(&rows.select(&list.join(", ")))?.concat();
        if counts.len() != bounds.len() {
            fail!("the server did not count the rows before the cursor");
        }
        let counts = counts.iter().map(|count| count.parse()).collect::<Result<_, _>>()?;
        Ok(Some((rows.select("*"), counts)))
    }

    fn read(&mut self, selection: &Selection, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()> {
        let list = table.columns.iter().map(|column| self.expression(column)).collect::<Result<Vec<_>>>()?;
        let shard = selection.shard.unwrap_or(Shard { index: 0, count: 1 });
        let workers = u32::try_from(selection.parallel)?;
        let Some(count) = shard.count.checked_mul(workers) else { fail!("too many shards for --parallel") };
        let query = |worker: u32| {
            let shard = Some(Shard { index: shard.index + shard.count * worker, count });
            Ok(self.rows(&Selection { shard, ..selection.clone() }, table)?.select(&list.join(", ")))
        };
        match (0..workers).map(query).collect::<Result<Vec<_>>>()? {
            queries if queries.len() == 1 => emit(&mut self.session, &queries[0], table, out),
            queries => parallel::read(queries, table, out, |query, out| {
                let mut session = Session::open(&self.location)?;
                set_zone(&mut session, selection)?;
                emit(&mut session, &query, table, out)
            }),
        }
    }
}

fn set_zone(session: &mut Session, selection: &Selection) -> Result<()> {
    let has_sql = selection.condition.is_some() || matches!(selection.subject, Subject::Query(_));
    selection.clock.map_or(Ok(()), |clock| session.set_zone(clock, has_sql))
}

fn emit(session: &mut Session, query: &str, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()> {
    if table.columns.iter().any(|column| types::is_nested(&column.kind) || catalog::is_foreign(column)) {
        session.prepare_for_nested()?;
    }
    let mut operation = session.execute(query)?;
    let (mut line, mut values) = (0, vec![String::new(); table.columns.len()]);
    let mut doubtful = BTreeSet::new();
    while let Some(page) = operation.fetch()? {
        if page.len() != values.len() {
            fail!("the server sent {} columns in place of {}", page.len(), values.len());
        }
        for at in 0..page[0].len() {
            line += 1;
            let mut trouble = None;
            for ((cells, column), json) in page.iter().zip(&table.columns).zip(&mut values) {
                json.clear();
                if let Err(reason) = decode::push(cells[at].as_ref(), &column.kind, json) {
                    let text = match &cells[at] {
                        Some(cdm_thrift::Value::Bytes(bytes)) => String::from_utf8_lossy(bytes),
                        _ => Cow::default(),
                    };
                    *json = cdm_stream::json::quote(&text);
                    trouble = trouble.or(Some(Reject::new(reason).field(&column.name, Some(json))));
                } else if matches!(column.kind, Type::String(_))
                    && json.contains(char::REPLACEMENT_CHARACTER)
                    && !catalog::is_foreign(column)
                {
                    doubtful.insert(&column.name);
                }
            }
            if let Some(reject) = trouble {
                let raw = format!("[{}]", values.join(","));
                out.reject(reject.at(Some(&table.name), line).raw(raw.as_bytes()))?;
                continue;
            }
            let mut row = out.row(line);
            values.iter().for_each(|json| row.raw(Raw::trusted(json)));
            row.finish()?;
        }
    }
    drop(operation);
    doubtful.into_iter().try_for_each(|name| check_text(session, query, name))
}

/// The server sends U+FFFD for bytes that are not UTF-8. Only the stored bytes tell it from one that is meant.
fn check_text(session: &mut Session, query: &str, name: &str) -> Result<()> {
    let text = format!("CAST({} AS string)", Hive.quote(name));
    let differs = format!("hex(CAST({text} AS binary)) <> hex(encode({text}, 'UTF-8'))");
    if !session.texts(&format!("SELECT 'x' FROM (\n{query}\n) cdm_text WHERE {differs} LIMIT 1"))?.is_empty()
    {
        fail!(
            "column {name:?} has bytes that are not UTF-8, which the server replaces; in a --query, select \
             CAST(COL AS binary), or decode that from its encoding, as by decode(CAST(COL AS binary), 'GBK')"
        );
    }
    Ok(())
}
