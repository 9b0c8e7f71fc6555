//! Reading a collection. A first pass learns its fields and their types.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use cdm_base::{Error, Result, fail, names, usage};
use cdm_bulk::{Generation, staging};
use cdm_links::Location;
use cdm_rows::changes::{ChangeLog, Position};
use cdm_rows::{CursorBound, KeyRange, Listed, RowSource, Selection, Subject, TableName, Writers, parallel};
use cdm_stream::{Emitter, Raw, Table, Type};
use mongodb::bson::{Document, RawDocument, doc};

use crate::definition::Definition;
use crate::ids::{self, LookAlikes};
use crate::ranges::{self, Range};
use crate::server::{Server, is_denial};
use crate::shape::{Records, Shape, read_as_text};
use crate::{SYSTEM, claim, encode, shell, transactions};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "MongoDB")]
#[group(skip)]
pub struct ReadArgs {
    /// Learn the fields from N documents, not from a first pass over all
    #[arg(long, value_name = "N")]
    mongo_sample: Option<NonZeroU32>,
}

pub fn source(location: &Location, args: &ReadArgs) -> Result<Box<dyn RowSource>> {
    Ok(Box::new(MongoSource {
        server: Server::connect_to_read(location)?,
        described: HashMap::new(),
        shapes: HashMap::new(),
        started: Position::default(),
        sample: args.mongo_sample.map(|count| count.get().into()),
    }))
}

pub struct MongoSource {
    pub server: Server,
    sample: Option<u64>,
    /// Each collection's generation before its first pass, and its ids that look alike.
    pub described: HashMap<String, (Generation, LookAlikes)>,
    /// The fields that each has shown so far.
    pub shapes: HashMap<String, Shape>,
    /// Where the oplog stood before a copy for `--changes`.
    pub started: Position,
}

struct Find<'a> {
    collection: &'a str,
    conditions: Vec<Document>,
    projection: Option<Document>,
}

impl<'a> Find<'a> {
    fn new(selection: &'a Selection) -> Result<Self> {
        let Subject::Table(name) = &selection.subject else { usage!("MongoDB takes --where, not --query") };
        let (filter, projection) = shell::parse(selection.condition.as_deref().unwrap_or("{}"))?;
        Ok(Self { collection: &name.name, conditions: vec![filter], projection })
    }

    fn filter(&self) -> Document {
        match &self.conditions[..] {
            [only] => only.clone(),
            all => doc! { "$and": all },
        }
    }

    fn command(&self, limit: Option<u64>) -> Document {
        let mut command = doc! { "find": self.collection, "filter": self.filter() };
        command.extend(self.projection.clone().map(|projection| ("projection".into(), projection.into())));
        command.extend(
            limit.and_then(|limit| i64::try_from(limit).ok()).map(|limit| ("limit".into(), limit.into())),
        );
        command
    }
}

/// "Not less than" also holds for null, for a missing field and for a value of another type.
fn at_least(bound: &CursorBound, table: &Table) -> Result<Document> {
    let column = &table.columns[bound.column];
    if column.name.contains('.') || column.name.starts_with('$') {
        usage!("--cursor: MongoDB cannot filter by a field whose name has a dot or starts with $");
    }
    let mut bytes = Vec::new();
    encode::document(&mut bytes, |out| {
        encode::element(out, "$lt", |out| encode::push_column(out, Raw::trusted(&bound.from), column))
    })
    .map_err(|reason| Error::usage(format!("--cursor: {reason}")))?;
    let less: Document = RawDocument::from_bytes(&bytes)?.try_into()?;
    let recent = doc! { &column.name: { "$not": less } };
    if column.kind != Type::TEXT {
        return Ok(recent);
    }
    let alike = format!("^.{{{}}}$", Raw::trusted(&bound.from).text().chars().count());
    Ok(doc! { "$or": [recent, { &column.name: { "$not": { "$regex": alike } } }] })
}

impl MongoSource {
    /// Finds them in the whole collection, however little of it `shape` has seen, and makes room for their wrappers.
    fn look_alikes(&self, find: &Find<'_>, shape: &mut Shape) -> Result<LookAlikes> {
        let (filter, mut ends) = (find.filter(), Shape::default());
        if shape.has_ids() && !shape.has_mixed_ids() && (!filter.is_empty() || self.sample.is_some()) {
            ids::each_end(&self.server, find.collection, |end| ends.observe(end))?;
        }
        if !shape.has_mixed_ids() && !ends.has_mixed_ids() {
            return Ok(LookAlikes::default());
        }
        let found = LookAlikes::find(&self.server, find.collection)?;
        if !found.is_empty() && ends.has_mixed_ids() {
            ids::each_end(&self.server, find.collection, |end| shape.observe(end))?;
        }
        if !found.is_empty() && !filter.is_empty() {
            found.check_selected_together(&self.server, find.collection, filter)?;
        }
        Ok(found)
    }

    /// The documents of a GridFS bucket's `files` only refer to the content in its `chunks`.
    fn check_bucket(&self, selection: &Selection, find: &Find<'_>, table: &Table) -> Result<()> {
        let Some(bucket) = find.collection.strip_suffix(".files") else { return Ok(()) };
        let chunks = format!("{bucket}.chunks");
        let wants_all = !selection.visible_only && selection.columns.is_empty() && find.projection.is_none();
        if wants_all && table.names().any(|name| name == "chunkSize") && !self.described.contains_key(&chunks)
        {
            fail!(
                "the content of its GridFS files is in {chunks}; add --table {chunks}, or give --visible-only"
            );
        }
        Ok(())
    }
}

impl RowSource for MongoSource {
    fn list(&mut self, _: Option<&str>) -> Result<Vec<Listed>> {
        let mut names = self.server.collection_names()?;
        names.retain(|name| !name.starts_with("system.") && !name.starts_with(staging::PREFIX));
        names.sort();
        Ok(names
            .into_iter()
            .map(|name| Listed { name: TableName::bare(name), parents: Vec::new() })
            .collect())
    }

    fn check_listing(&mut self, _: Option<&str>) -> Result<()> {
        match self.server.all(&doc! { "listCollections": 1, "nameOnly": true }) {
            Err(error) if is_denial(&error) => {
                fail!("this account may not list all collections; --visible-only reads those that it sees")
            }
            listed => listed.map(drop),
        }
    }

    fn describe(&mut self, selection: &Selection) -> Result<Table> {
        let find = Find::new(selection)?;
        let generation = claim::generation(&self.server, find.collection)?;
        let (mut shape, mut seen) = (Shape::default(), 0);
        let limit = selection.limit.filter(|_| selection.shard.is_none() && selection.parallel == 1);
        self.server.each(&find.command(self.sample.or(limit)), |document| {
            shape.observe(document);
            seen += 1;
            Ok(())
        })?;
        // The server reads a collection that does not exist as an empty one.
        if seen == 0 && self.server.collection_names_where(doc! { "name": find.collection })?.is_empty() {
            let known = self.server.collection_names()?;
            fail!("no such collection{}", names::hint(find.collection, known.iter().map(String::as_str)));
        }
        let look_alikes = self.look_alikes(&find, &mut shape)?;
        let mut table = shape.table(self.sample.is_none_or(|sample| seen < sample));
        for name in &selection.as_zoneless {
            if let Some(at) = table.position(name).filter(|&at| table.columns[at].kind == Type::TimestampTz) {
                table.columns[at].kind = Type::Timestamp;
            }
        }
        for name in &selection.as_text {
            if let Some(at) = table.position(name) {
                read_as_text(&mut table.columns[at]);
            }
        }
        table.store = Some(SYSTEM.into());
        table.whole = find.projection.is_none() && selection.columns.is_empty();
        Definition::attach(
            &self.server,
            find.collection,
            &mut table,
            find.projection.is_some(),
            selection.visible_only,
        )?;
        self.described.insert(find.collection.into(), (generation, look_alikes));
        self.shapes.insert(find.collection.into(), shape);
        Ok(table)
    }

    /// Not under `--where`, which another index may serve far better.
    fn key_range(&mut self, selection: &Selection, from: &[String], rows: u64) -> Result<Option<KeyRange>> {
        if selection.condition.is_some() {
            return Ok(None);
        }
        ranges::next(&self.server, Find::new(selection)?.collection, from, rows)
    }

    fn key_spelling(&self, selection: &Selection) -> Option<String> {
        let Subject::Table(name) = &selection.subject else { return None };
        self.described.get(&name.name)?.1.digest()
    }

    fn writers(&mut self) -> Result<Writers> {
        transactions::open(&self.server)
    }

    fn changes(&mut self) -> Option<&mut dyn ChangeLog> {
        Some(self)
    }

    fn read(&mut self, selection: &Selection, table: &Arc<Table>, out: &mut Emitter<'_>) -> Result<()> {
        let mut find = Find::new(selection)?;
        find.conditions.extend(selection.cursor.as_ref().map(|bound| at_least(bound, table)).transpose()?);
        if let Some(shard) = selection.shard.filter(|shard| shard.count > 1) {
            let bucket =
                doc! { "$abs": { "$mod": [{ "$toHashedIndexKey": "$_id" }, i64::from(shard.count)] } };
            find.conditions.push(doc! { "$expr": { "$eq": [bucket, i64::from(shard.index)] } });
        }
        self.check_bucket(selection, &find, table)?;
        let Some((first, look_alikes)) = self.described.get(find.collection) else {
            fail!("the collection was not described")
        };
        let read = |command: Document, out: &mut Emitter<'_>| {
            let mut records = Records::new(table, look_alikes);
            self.server.each(&command, |document| records.emit(document, out))
        };
        let mut first = Some(first.clone());
        let generation = || first.take().map_or_else(|| claim::generation(&self.server, find.collection), Ok);
        Generation::guard_read(selection.visible_only, generation, || {
            let range = match &selection.range {
                Some(range) => Range::parse(range)?,
                None if selection.parallel == 1 => return read(find.command(selection.limit), out),
                None => Range::whole(self.server.count(find.collection, &doc! {})?),
            };
            if selection.parallel == 1 {
                return read(range.limit(find.command(None)), out);
            }
            let parts = range.split(&self.server, find.collection, selection.parallel as u64)?;
            let commands: Vec<Document> = parts.iter().map(|part| part.limit(find.command(None))).collect();
            parallel::read(commands, table, out, read)
        })
    }
}
