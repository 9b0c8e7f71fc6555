//! Writing documents. A replace loads another collection, and renames it into place.

use std::collections::BTreeMap;

use cdm_base::{Error, Mode, Result, fail};
use cdm_bulk::{BulkSink, BulkStore, ChangeWriter, Commit, Generation, Loader, Size, staging};
use cdm_links::Location;
use cdm_rows::{Preview, RowSink, TableName, Target, WriteOptions};
use cdm_stage::messages;
use cdm_stream::{Column, Table, Type, json};
use mongodb::bson::{Document, doc};

use crate::apply::Changes;
use crate::claim::{self, Leases};
use crate::definition::Definition;
use crate::server::{Server, integer, is_denial};
use crate::statement::Statements;
use crate::stored_keys::StoredKeys;
use crate::stored_values::GuessedText;
use crate::usual_types::UsualTypes;
use crate::writer::BulkWrites;
use crate::{ID, SYSTEM};

pub const BULK: Size = Size { rows: 20_000, bytes: 4 << 20 };

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "MongoDB")]
pub struct MongoWriteArgs {
    /// Let an upsert replace the whole document but for its _id, and not only set the record's fields
    #[arg(long)]
    mongo_replace: bool,

    /// Where the account may not read the collection, take it to hold keys and values under the records' types
    #[arg(long)]
    mongo_unchecked: bool,
}

pub fn sink(location: &Location, options: WriteOptions, args: &MongoWriteArgs) -> Result<Box<dyn RowSink>> {
    let server = Server::connect(location)?;
    Ok(BulkSink::boxed(
        Database { server, options: options.clone(), collections: BTreeMap::new(), args: args.clone() },
        options,
    ))
}

struct Database {
    server: Server,
    options: WriteOptions,
    collections: BTreeMap<String, Destination>,
    args: MongoWriteArgs,
}

struct Destination {
    /// The collection that takes its place at the commit.
    staged: Option<String>,
    definition: Definition,
    must_be_created: bool,
    /// What no longer holds of the source's definition.
    left_out: Vec<String>,
}

fn key_names(target: &Target, statements: &Statements) -> Vec<String> {
    statements.key.iter().map(|&part| target.table.columns[part].name.clone()).collect()
}

impl Database {
    fn destination(&self, name: &str, target: &Target, key: &[String]) -> Result<Destination> {
        let (entry, replaces) = (self.server.collection(name)?, cdm_bulk::replaces(target, &self.options));
        match &entry {
            None if self.options.no_create => {
                fail!("there is no collection {name}, and --no-create was given")
            }
            Some(entry) if replaces => self.check_replaceable(name, entry)?,
            _ => {}
        }
        let (definition, left_out) = match &entry {
            Some(entry) if !self.options.recreate => match Definition::read(&self.server, name, entry) {
                // Only a replace has to know the indexes.
                Err(error) if is_denial(&error) && !replaces => {
                    (Definition::without_indexes(entry), Vec::new())
                }
                definition => (definition?, Vec::new()),
            },
            _ => Definition::for_table(&target.table, key)?,
        };
        if replaces && definition.is_time_series() {
            fail!(
                "{name} would be a time series, which cannot be renamed into place; use --mode fail or append"
            );
        }
        if definition.is_time_series() && matches!(target.mode, Mode::Upsert | Mode::Skip) {
            fail!(
                "{name} is or would be a time series, which has no unique key, and so takes no upsert, skip or --cursor job; \
                 read each period once with cdm-read --where and give --mode append, or create an ordinary collection \
                 and write to that"
            );
        }
        let staged = replaces.then(|| staging::name(name));
        Ok(Destination { staged, definition, must_be_created: replaces || entry.is_none(), left_out })
    }

    /// Refuses a collection that a rename would change into something else.
    fn check_replaceable(&self, name: &str, entry: &Document) -> Result<()> {
        let (server, kind) = (&self.server, entry.get_str("type").unwrap_or("collection"));
        if kind != "collection" {
            fail!("{name} is a {kind}, which cannot be replaced by a rename");
        }
        let is_router = server.run(doc! { "isMaster": 1 })?.get_str("msg").is_ok_and(|msg| msg == "isdbgrid");
        let filter =
            doc! { ID: format!("{}.{name}", server.database.name()), "unsplittable": { "$ne": true } };
        if is_router && server.on("config").count("collections", &filter)? > 0 {
            fail!("{name} is sharded, and a replace would unshard it; use --mode upsert");
        }
        Ok(())
    }

    fn start(&mut self, name: &str, target: &Target, key: &[String]) -> Result<()> {
        let destination = self.destination(name, target, key)?;
        if destination.staged.is_some() {
            for old in self.server.collection_names()?.iter().filter(|old| staging::is_left_over(old, name)) {
                self.server.drop_collection(old)?;
            }
        }
        let destination = self.collections.entry(name.into()).or_insert(destination);
        let Destination { staged, definition, must_be_created, left_out } = &*destination;
        if !left_out.is_empty() {
            let parts = left_out.join(", ");
            messages::note(format_args!(
                "{name} is made without the source's {parts}, whose fields have changed"
            ));
        }
        if *must_be_created {
            return definition.create(&self.server, staged.as_deref().unwrap_or(name));
        }
        if !key.is_empty() && !key.iter().any(|part| definition.has_index_on(part)) {
            let effect = if target.needs_key() {
                "each document is found by a scan"
            } else {
                "a rerun adds its documents again"
            };
            messages::warn(format_args!("{name} has no index on the key, so {effect}"));
        }
        Ok(())
    }
}

fn loss(column: &Column) -> Option<(String, String)> {
    let why = match column.kind {
        Type::Timestamp => "stored as a date in UTC; parts of a millisecond are rejected",
        Type::TimestampTz => "parts of a millisecond are rejected",
        Type::Decimal(None | Some((35.., _))) => "numbers of more than 34 digits are rejected",
        _ => return None,
    };
    Some((column.name.clone(), why.into()))
}

impl BulkStore for Database {
    type Encoder = Statements;
    type Leases = Leases;

    const SWAP_IS_ATOMIC: bool = true;
    const KEYS_ARE_TEXT: bool = false;
    const CLAIM_NEEDS: &'static str = "the role readWrite on the database";

    fn table_name(&self, name: &TableName) -> Result<String> {
        Ok(name.name.clone())
    }

    fn leases(&mut self, table: &str) -> (Leases, String) {
        (Leases(self.server.clone()), staging::claim_name(table))
    }

    fn is_denial(error: &Error) -> bool {
        is_denial(error)
    }

    fn generation(&mut self, table: &str) -> Result<Generation> {
        claim::generation(&self.server, table)
    }

    fn exists(&mut self, table: &str) -> Result<bool> {
        Ok(self.server.collection_names_where(doc! { "name": table })?.iter().any(|name| name == table))
    }

    fn count_rows(&mut self, table: &str, enough: u64) -> Result<u64> {
        // With no condition the server would answer from an estimate.
        let reply =
            self.server.run(doc! { "count": table, "query": { "$expr": true }, "limit": enough as i64 })?;
        Ok(integer(reply.get("n")).unwrap_or(0) as u64)
    }

    /// It has only instants.
    fn columns(&mut self, name: &str, target: &Target) -> Result<Option<Table>> {
        let mut table = Table::clone(&target.table);
        let mut usual = UsualTypes::default();
        if !self.options.recreate && table.columns.iter().any(|column| column.kind == Type::Timestamp) {
            usual = UsualTypes::new(&self.server, name, &table, &target.key)?;
        }
        let is_time = |column: &&mut Column| column.kind == Type::Timestamp && !usual.is_text(&column.name);
        for column in table.columns.iter_mut().filter(is_time) {
            column.kind = Type::TimestampTz;
        }
        Ok(Some(table))
    }

    fn plan(&mut self, table: &str, target: &Target) -> Result<Preview> {
        let destination = self.destination(table, target, &key_names(target, &Statements::new(target)?))?;
        let (name, Definition { options, indexes }) = (json::quote(table), &destination.definition);
        let loaded = if destination.staged.is_some() { "aside" } else { &name };
        let mut statements = Vec::new();
        if destination.must_be_created {
            statements.push(format!("db.createCollection({loaded}, {options})"));
            for index in indexes {
                statements.push(format!("db.runCommand({{ createIndexes: {loaded}, indexes: [{index}] }})"));
            }
        }
        if destination.staged.is_some() {
            statements.push(format!("db[aside].renameCollection({name}, true)"));
        }
        Ok(Preview { statements, lossy: target.table.columns.iter().filter_map(loss).collect() })
    }

    fn open(&mut self, table: &str, target: &Target) -> Result<Option<(Loader, Statements)>> {
        let mut statements = Statements::new(target)?;
        // An increment keeps a copy up to date. Any other upsert may be meant to merge two collections.
        let keeps_a_copy =
            target.is_increment && target.mode == Mode::Upsert && target.has_whole_rows_of(SYSTEM);
        statements.replaces_documents = self.args.mongo_replace || keeps_a_copy;
        let mut key = key_names(target, &statements);
        if !self.collections.contains_key(table) {
            self.start(table, target, &key)?;
        }
        let Destination { staged, definition, must_be_created, .. } = &self.collections[table];
        let is_optional = self.args.mongo_unchecked || *must_be_created;
        statements.has_collation = definition.options.contains_key("collation");
        let collection = staged.as_deref().unwrap_or(table);
        // Without an index, nothing keeps an append from repeating a key of any type.
        let is_looked_up = target.needs_key() || key.iter().any(|part| definition.has_index_on(part));
        let mut stored_keys = None;
        if is_looked_up && !definition.is_time_series() {
            stored_keys =
                StoredKeys::new(&self.server, collection, &target.table, &statements.key, is_optional)?;
        }
        if key.is_empty() {
            key.push(ID.into());
        }
        let is_guessed_text = |column: &&Column| {
            column.guessed
                && matches!(column.kind, Type::String(_))
                && !key.contains(&column.name)
                && column.name != ID
        };
        let mut guessed_text = GuessedText::default();
        if !self.options.recreate && !target.table.is_from(SYSTEM) {
            let names = target.table.columns.iter().filter(is_guessed_text).map(|column| column.name.clone());
            // For a replace, the old documents tell.
            guessed_text = GuessedText::new(&self.server, table, names.collect(), target.mode, is_optional)?;
            statements.usual_types = UsualTypes::new(&self.server, table, &target.table, &statements.key)?;
            if target.mode == Mode::Upsert {
                guessed_text.mixed = statements.usual_types.mixed();
            }
        }
        let loader = Loader::new(self.options.parallel, BULK, statements.key.clone(), || BulkWrites {
            server: self.server.clone(),
            collection: collection.into(),
            stored_keys: stored_keys.clone(),
            guessed_text: guessed_text.clone(),
            mode: target.mode,
            key: key.clone(),
            makes_ids: statements.id.is_none(),
            has_unique_ids: !definition.is_time_series(),
            deletes: false,
        });
        Ok(Some((loader, statements)))
    }

    fn open_changes(&mut self, table: &str, target: &Target) -> Result<Box<dyn ChangeWriter>> {
        let mut statements = Statements::new(target)?;
        let Some(entry) = self.server.collection(table)? else { fail!("there is no collection {table}") };
        statements.has_collation = Definition::without_indexes(&entry).options.contains_key("collation");
        let writes = BulkWrites {
            server: self.server.clone(),
            collection: table.into(),
            stored_keys: StoredKeys::new(
                &self.server,
                table,
                &target.table,
                &statements.key,
                self.args.mongo_unchecked,
            )?,
            guessed_text: GuessedText::default(),
            mode: target.mode,
            key: key_names(target, &statements),
            makes_ids: statements.id.is_none(),
            has_unique_ids: true,
            deletes: false,
        };
        Ok(Box::new(Changes { statements, writes }))
    }

    fn swap(&mut self, commit: &Commit<'_>) -> Result<()> {
        let (admin, database) = (self.server.on("admin"), self.server.database.name());
        for (name, destination) in &mut self.collections {
            let Some(staged) = &destination.staged else { continue };
            commit.step(name)?;
            let (from, to, concern) =
                (format!("{database}.{staged}"), format!("{database}.{name}"), &admin.write_concern);
            let renamed = admin.run(
                doc! { "renameCollection": from, "to": to, "dropTarget": true, "writeConcern": concern },
            );
            if renamed.as_ref().is_err_and(is_denial) {
                commit.step_was_refused();
            }
            renamed?;
            destination.staged = None;
        }
        Ok(())
    }

    fn discard(&mut self) {
        for staged in self.collections.values().filter_map(|destination| destination.staged.as_ref()) {
            _ = self.server.drop_collection(staged);
        }
    }
}
