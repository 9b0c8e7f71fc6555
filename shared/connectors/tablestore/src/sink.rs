//! Writing rows, cells and data points.

use std::collections::BTreeMap;

use cdm_base::{Context, Error, Result, fail, usage};
use cdm_bulk::{BulkSink, BulkStore, ChangeWriter, Commit, Generation, Loader};
use cdm_links::Location;
use cdm_rows::{Preview, RowSink, TableName, Target, WriteOptions};
use cdm_stream::{Table, Type};

use crate::apply::Changes;
use crate::catalog::Schema;
use crate::claim::{self, Claims};
use crate::client::Client;
use crate::decode::Sample;
use crate::encode::RowEncoder;
use crate::flags::WriteArgs;
use crate::load::{Load, Parts};
use crate::plain::{Datum, Kind};
use crate::range::Range;
use crate::replace::Replacement;
use crate::scan::{LARGEST_PAGE, Scan, range_request};
use crate::writer::{Method, REQUEST, Writer};

/// Few, since each row that is read is billed.
const SAMPLE_ROWS: usize = 100;

pub fn sink(location: &Location, options: WriteOptions, args: &WriteArgs) -> Result<Box<dyn RowSink>> {
    let client = Client::new(location)?;
    let store = Instance { client, options: options.clone(), args: args.clone(), tables: BTreeMap::new() };
    Ok(BulkSink::boxed(store, options))
}

struct Instance {
    client: Client,
    options: WriteOptions,
    args: WriteArgs,
    tables: BTreeMap<String, Destination>,
}

struct Destination {
    /// The table as it was before the run.
    old: Option<Schema>,
    /// What records are written into, once some fields are known.
    new: Option<Schema>,
    replaces: bool,
    /// Whether the stream has come to it. It may only have been announced.
    is_open: bool,
    replacement: Option<Replacement>,
}

impl Instance {
    /// The load is `None` for a stream that knows no fields, and so has no records.
    fn study(&mut self, name: &str, target: &Target) -> Result<(&mut Destination, Option<Load>)> {
        let recreate = self.options.recreate;
        let destination = match self.tables.remove(name) {
            Some(known) if known.is_open => known,
            _ => {
                let replaces = cdm_bulk::replaces(target, &self.options);
                Destination {
                    old: self.client.schema(name)?,
                    new: None,
                    replaces,
                    is_open: false,
                    replacement: None,
                }
            }
        };
        let destination = self.tables.entry(name.into()).or_insert(destination);
        match &destination.old {
            None if self.options.no_create => fail!("there is no table {name}, and --no-create was given"),
            Some(Schema { wide: None, .. }) if destination.replaces && !recreate => {
                usage!(
                    "the data points of {name} cannot be deleted, so it has no --mode replace; see --recreate"
                )
            }
            _ => {}
        }
        let existing = destination.new.as_ref().or(destination.old.as_ref().filter(|_| !recreate));
        let load = (!target.table.columns.is_empty())
            .then(|| Load::new(target, &self.args, existing))
            .transpose()?;
        Ok((destination, load))
    }

    fn swap_table(&self, name: &str, destination: &Destination, commit: &Commit<'_>) -> Result<()> {
        let Destination { old, new, replacement, .. } = destination;
        let nothing = Replacement::new(
            Writer { client: self.client.clone(), table: name.into(), method: Method::Put },
            Some(0),
        )?;
        let replacement = replacement.as_ref().unwrap_or(&nothing);
        match old {
            Some(old) if !self.options.recreate || (new.is_none() && old.wide.is_some()) => {
                replacement.replace(old, commit)
            }
            _ => {
                commit.step(name)?;
                if let Some(old) = old
                    && let Err(refusal) = self.client.delete(name, old)?
                {
                    commit.step_was_refused();
                    return Err(refusal.into());
                }
                if let Some(schema) = new.as_ref().or(old.as_ref()) {
                    self.client.create(name, schema)?;
                }
                replacement.load(commit)
            }
        }
    }
}

/// A CSV file spells the text `12345` like the number, and bytes as text. The table's first rows tell which it is.
fn learn_usual_kinds(client: &Client, name: &str, table: &Table, load: &mut Load) -> Result<()> {
    let (Parts::Rows { attributes, .. }, Some(wide)) = (&load.parts, &load.schema.wide) else {
        return Ok(());
    };
    let guessed = Vec::from_iter(attributes.iter().copied().filter(|&at| table.columns[at].guessed));
    if guessed.is_empty() || table.store.is_some() {
        return Ok(());
    }
    let (mut sample, mut seen) = (Sample::default(), 0);
    let scan = Scan::Range(range_request(name, &wide.key, &Range::whole(&wide.key), None));
    let scanned = scan.pages(client, SAMPLE_ROWS as i32, |rows| {
        seen += rows.len();
        for cell in rows.iter().flat_map(|row| &row.cells) {
            sample.add(cell.name, cell.value.as_ref().and_then(Datum::kind));
        }
        Ok(seen < SAMPLE_ROWS)
    });
    match scanned {
        Err(error) if claim::is_denial(&error) => return Ok(()),
        scanned => scanned?,
    }
    let stored = BTreeMap::from_iter(sample.columns().map(|column| (column.name, column.kind)));
    for at in guessed {
        let column = &table.columns[at];
        load.rules[at].usual = match stored.get(&column.name) {
            // JSON says by itself what is a number.
            Some(Type::String(_)) if !table.open => Some(Kind::String),
            Some(Type::Bytes) if matches!(column.kind, Type::String(_)) => Some(Kind::Binary),
            _ => None,
        };
    }
    Ok(())
}

fn version_warning(name: &str, most: i32) -> String {
    format!(
        "table {name} keeps only the newest {} of each cell",
        cdm_base::units::count(most as u64, "version")
    )
}

impl BulkStore for Instance {
    type Encoder = RowEncoder;
    type Leases = Claims;

    const SWAP_IS_ATOMIC: bool = false;
    const KEYS_ARE_TEXT: bool = true;
    const CLAIM_NEEDS: &'static str = "BatchGetRow and BatchWriteRow on the table cdm_claims, which it or another account must be able to create";

    fn table_name(&self, name: &TableName) -> Result<String> {
        Ok(name.name.clone())
    }

    fn leases(&mut self, table: &str) -> (Claims, String) {
        (Claims(self.client.clone()), format!("{table}/claim"))
    }

    fn is_denial(error: &Error) -> bool {
        claim::is_denial(error) || error.message().contains("OTSQuotaExhausted") && !error.is_temporary()
    }

    fn generation(&mut self, table: &str) -> Result<Generation> {
        Claims(self.client.clone()).generation(table)
    }

    fn set_generation(&mut self, table: &str, generation: &Generation) -> Result<()> {
        generation.save(&mut Claims(self.client.clone()), table)
    }

    fn exists(&mut self, table: &str) -> Result<bool> {
        Ok(self.client.schema(table)?.is_some())
    }

    fn count_rows(&mut self, table: &str, enough: u64) -> Result<u64> {
        let (Some(schema), mut count) = (self.client.schema(table)?, 0) else { return Ok(0) };
        Scan::keys(table, &schema).pages(&self.client, enough.min(LARGEST_PAGE as u64) as i32, |rows| {
            count += rows.len() as u64;
            Ok(count < enough)
        })?;
        Ok(count)
    }

    /// The time of a point and the version of a cell are instants.
    fn columns(&mut self, name: &str, target: &Target) -> Result<Option<Table>> {
        let mut table = Table::clone(&target.table);
        let Some(Parts::Cells { timestamp: time, .. } | Parts::Points { time, .. }) =
            self.study(name, target)?.1.map(|load| load.parts)
        else {
            return Ok(None);
        };
        if table.columns[time].kind == Type::Timestamp {
            table.columns[time].kind = Type::TimestampTz;
        }
        Ok(Some(table))
    }

    fn plan(&mut self, name: &str, target: &Target) -> Result<Preview> {
        let recreate = self.options.recreate;
        let (destination, load) = self.study(name, target)?;
        let (mut plan, exists) = (Preview::default(), destination.old.is_some());
        if exists && recreate && load.is_some() {
            plan.statements.push(format!("DeleteTable {name}"));
        } else if exists && destination.replaces {
            plan.statements.push(format!("DeleteRow for the old rows of {name}"));
        }
        if let Some(load) = load {
            plan.statements.extend((!exists || recreate).then(|| load.schema.creation(name)));
            plan.lossy = load.lossy(&target.table);
            plan.lossy.extend(
                load.version_limit().map(|most| (crate::TIMESTAMP.into(), version_warning(name, most))),
            );
        }
        Ok(plan)
    }

    fn open(&mut self, name: &str, target: &Target) -> Result<Option<(Loader, RowEncoder)>> {
        let (client, workers, asked_versions) =
            (self.client.clone(), self.options.parallel, self.args.ots_max_versions);
        let recreate = self.options.recreate;
        let (destination, load) = self.study(name, target)?;
        destination.is_open = true;
        let Some(mut load) = load else { return Ok(None) };
        if destination.old.is_some() && !recreate {
            learn_usual_kinds(&client, name, &target.table, &mut load)?;
        }
        if destination.new.is_none() {
            if destination.old.is_none() && !destination.replaces {
                client.create(name, &load.schema).with_context(|| format!("creating table {name}"))?;
            }
            if let Some(most) = load.version_limit().filter(|_| asked_versions.is_none()) {
                cdm_stage::messages::note(format_args!(
                    "{}, so more are rejects",
                    version_warning(name, most)
                ));
            }
            destination.new = Some(load.schema.clone());
        }
        let (writer, key) =
            (Writer { client, table: name.into(), method: load.method }, load.ordering_fields());
        let loader = if destination.replaces {
            let replacement =
                destination.replacement.take().map_or_else(|| Replacement::new(writer, workers), Ok)?;
            let replacement = destination.replacement.insert(replacement);
            if replacement.writer.method != load.method {
                fail!("the stream has both rows and cells for table {name}");
            }
            Loader::new(None, REQUEST, key, || replacement.spool.clone())
        } else {
            Loader::new(workers, REQUEST, key, || writer.clone())
        };
        Ok(Some((loader, RowEncoder::new(load, &self.args))))
    }

    fn open_changes(&mut self, name: &str, target: &Target) -> Result<Box<dyn ChangeWriter>> {
        let Some(schema) = self.client.schema(name)? else { fail!("there is no table {name}") };
        let load = Load::new(target, &self.args, Some(&schema))?;
        let is_logged =
            |key: &[usize]| key.len() == target.key.len() && key.iter().all(|part| target.key.contains(part));
        if !matches!(&load.parts, Parts::Rows { key, .. } if is_logged(key)) {
            fail!("changes can be applied to {name} only if it holds rows, under the key that the log has");
        }
        let writer = Writer { client: self.client.clone(), table: name.into(), method: load.method };
        Ok(Box::new(Changes { schema, encoder: RowEncoder::new(load, &self.args), writer }))
    }

    fn finish(&mut self, _: u64) -> Result<()> {
        self.tables.values().flat_map(|table| &table.replacement).try_for_each(|staged| staged.spool.flush())
    }

    fn swap(&mut self, commit: &Commit<'_>) -> Result<()> {
        for (name, destination) in self.tables.iter().filter(|(_, table)| table.replaces && table.is_open) {
            self.swap_table(name, destination, commit)?;
        }
        Ok(())
    }
}
