//! Writing. A load that first clears its table waits in a spool, so that only a whole stream clears it.

use std::collections::BTreeMap;
use std::sync::Arc;

use cdm_base::{Error, Mode, Result, fail, usage};
use cdm_bulk::{
    BulkSink, BulkStore, ChangeWriter, Commit, Generation, Identity, Loader, OnRepeat, Spool, staging,
};
use cdm_links::Location;
use cdm_rows::{Preview, RowSink, TableName, Target, WriteOptions};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::apply::Changes;
use crate::change::Change;
use crate::claim::{self, Claims, Turns};
use crate::encode::{ChangeEncoder, Roles};
use crate::family::{Family, Origin};
use crate::flags::WriteArgs;
use crate::gateway::Gateway;
use crate::scan::Scan;
use crate::settings::Settings;
use crate::writer::{Puts, REQUEST};

const DEFAULT_FAMILY: &str = "cf";

pub fn sink(location: &Location, options: WriteOptions, args: &WriteArgs) -> Result<Box<dyn RowSink>> {
    if options.begin.has_changes() && args.hbase_timestamp.is_some() {
        usage!(
            "--hbase-timestamp does not go with changes, since a delete would hide the cells that follow it"
        );
    }
    let mut settings = Settings::new(location)?;
    if let Some(separator) = &args.hbase_separator {
        settings.separator.clone_from(separator);
    }
    let mut gateway = Gateway::new(&settings);
    let tables_at_start = gateway.tables()?;
    let turns = options.is_shard.then(|| {
        let (known, is_optional) = (tables_at_start.clone(), args.hbase_unclaimed);
        Arc::new(Turns { settings, known, wait: options.wait, is_optional, workers: ().into() })
    });
    let store = Cluster {
        turns,
        gateway,
        tables_at_start,
        options: options.clone(),
        args: args.clone(),
        held: BTreeMap::new(),
    };
    Ok(BulkSink::boxed(store, options))
}

struct Cluster {
    gateway: Gateway,
    tables_at_start: Vec<String>,
    turns: Option<Arc<Turns>>,
    options: WriteOptions,
    args: WriteArgs,
    held: BTreeMap<String, (Design, Spool)>,
}

fn identify(packed: &[u8]) -> Result<Identity> {
    let (change, mut identity) = (Change::unpack(packed), Vec::new());
    Change { cells: vec![(change.identity().1, None)], ..change }.pack(&mut identity);
    Ok(Identity { row: xxh3_64(change.key), record: xxh3_128(&identity) })
}

/// A table as it will be when its rows are written.
#[derive(Clone)]
struct Design {
    name: String,
    exists: bool,
    is_created: bool,
    families: Vec<Family>,
}

impl Cluster {
    fn claims(&self, table: &str) -> Claims {
        Claims::new(&self.gateway.settings, table, &self.tables_at_start)
    }

    fn new_families(
        &self,
        target: &Target,
        roles: &Roles,
        origin: &Origin,
        default: &str,
    ) -> Result<Vec<Family>> {
        let mut families = origin.families.clone();
        let fields = roles.stored(&target.table, &self.args);
        let named = fields.iter().map(|field| field.split_once(':').map_or(default, |(family, _)| family));
        let needs_default =
            fields.is_empty() && (families.is_empty() || self.gateway.settings.family.is_some());
        for name in named.chain(needs_default.then_some(default)) {
            if !families.iter().any(|family| family.name == name) {
                families.push(Family::new(name, if roles.cell.is_some() { i32::MAX } else { 1 }));
            }
        }
        for family in &mut families {
            family.check_name()?;
            family.versions = self.args.hbase_versions.unwrap_or(family.versions);
            if let Some(codec) = self.args.hbase_compression {
                family.compression = format!("{codec:?}").to_uppercase();
            }
        }
        Ok(families)
    }

    fn design(&mut self, table: &str, target: &Target) -> Result<(Design, ChangeEncoder)> {
        let name = table.to_string();
        let existing = self.gateway.families(&name)?;
        let exists = existing.is_some();
        if !exists && self.options.no_create {
            fail!("there is no table {name}, and --no-create is given");
        }
        let settings = &self.gateway.settings;
        let (roles, origin) = (Roles::new(target, settings, &self.args)?, Origin::of(&target.table)?);
        let kept = existing.filter(|_| !self.options.recreate);
        if kept.is_some() && roles.cell.is_some() && target.mode == Mode::Replace {
            usage!("deleting the rows of {name} would also hide the older cells that follow; use --recreate");
        }
        let is_created = kept.is_none();
        let settled = self.held.get(&name).map(|(design, _)| design.families.clone()).or(kept);
        let only = match settled.as_deref().unwrap_or(&origin.families) {
            [only] => Some(only.name.clone()),
            _ => None,
        };
        let default =
            settings.family.clone().or(only).or(origin.family.clone()).unwrap_or(DEFAULT_FAMILY.into());
        let families = settled.map_or_else(|| self.new_families(target, &roles, &origin, &default), Ok)?;
        if roles.cell.is_some() {
            self.check_versions(&origin, &families)?;
        }
        let mut encoder = ChangeEncoder::new(target, roles, families.clone(), default, settings, &self.args)?;
        if self.args.hbase_versions.is_none() {
            let is_unchecked =
                |family: &&Family| origin.families.iter().all(|source| source.name != family.name);
            let limited = families.iter().filter(|family| family.versions < i32::MAX);
            encoder.counted = limited.filter(is_unchecked).cloned().collect();
        }
        Ok((Design { name, exists, is_created, families }, encoder))
    }

    /// HBase drops surplus versions without a word.
    fn check_versions(&self, origin: &Origin, families: &[Family]) -> Result<()> {
        for Family { name, versions, .. } in families {
            let source = origin.families.iter().find(|source| source.name == *name);
            let needed = self.args.hbase_versions.or(source.map(|source| source.versions)).unwrap_or(1);
            if *versions < needed {
                fail!(
                    "family {name} keeps {versions} of the {needed} versions that may come; alter it, or accept that with --hbase-versions {versions}"
                );
            }
        }
        Ok(())
    }

    fn puts(&self, table: &str, mode: Mode) -> Puts {
        let gateway = Gateway::new(&self.gateway.settings);
        let turns = self.turns.clone().filter(|_| mode != Mode::Upsert);
        Puts { gateway, table: table.into(), mode, use_wal: !self.args.hbase_no_wal, turns }
    }

    /// Learns whether the cluster takes these families while the old table is still there.
    fn rehearse_creation(&mut self, design: &Design) -> Result<()> {
        let namespace = design.name.find(':').map_or("", |colon| &design.name[..=colon]);
        for old in self.gateway.tables()? {
            if old.strip_prefix(namespace).is_some_and(|old| staging::is_left_over(old, &design.name)) {
                // It is empty, and a run on another table may be removing it too.
                _ = self.gateway.delete(&old);
            }
        }
        let trial = format!("{namespace}{}", staging::name(&design.name));
        self.gateway.create(&trial, &design.families)?;
        self.gateway.delete(&trial)
    }

    /// Deletes row by row, since dropping the table would lose its regions, grants and coprocessors.
    fn clear(&mut self, design: &Design, commit: &Commit<'_>) -> Result<()> {
        let cells = Vec::from_iter(design.families.iter().map(|family| (family.name.as_bytes(), None)));
        let scan = Scan::keys(&design.name);
        scan.run(&mut self.gateway, |gateway, rows| {
            let longest = rows.iter().map(|row| row.key.len()).max().unwrap_or(0);
            for rows in rows.chunks((REQUEST.bytes / (longest + 64 * cells.len()).max(1)).max(1)) {
                let changes =
                    rows.iter().map(|row| Change { key: &row.key, timestamp: None, cells: cells.clone() });
                commit.step(&design.name)?;
                gateway.mutate(&design.name, &Vec::from_iter(changes), true)?;
            }
            Ok(true)
        })?;
        if scan.count(&mut self.gateway, 1)? > 0 {
            fail!("some rows outlived their deletion, being new or dated in the future; use --recreate");
        }
        Ok(())
    }

    fn swap_table(&mut self, design: &Design, spool: &Spool, commit: &Commit<'_>) -> Result<()> {
        if design.is_created {
            commit.step(&design.name)?;
            if design.exists {
                self.gateway.delete(&design.name)?;
            }
            self.gateway.create(&design.name, &design.families)?;
        } else {
            self.clear(design, commit)?;
        }
        spool.replay(&design.name, commit, REQUEST, || self.puts(&design.name, Mode::Upsert))
    }
}

impl BulkStore for Cluster {
    type Encoder = ChangeEncoder;
    type Leases = Claims;

    const SWAP_IS_ATOMIC: bool = false;
    const KEYS_ARE_TEXT: bool = false;
    const LOOKS_KEYS_UP: bool = true;
    const CLAIM_NEEDS: &'static str =
        "to read and write a table cdm_claims with the family c, in the table's namespace or the default one";

    fn table_name(&self, name: &TableName) -> Result<String> {
        self.gateway.settings.full_name(name)
    }

    fn leases(&mut self, table: &str) -> (Claims, String) {
        (self.claims(table), claim::name_of(table))
    }

    fn is_denial(error: &Error) -> bool {
        claim::is_denial(error)
    }

    fn check_unclaimed(&self, table: &str) -> Result<()> {
        if self.args.hbase_unclaimed { Ok(()) } else { Err(claim::unclaimed(table)) }
    }

    fn generation(&mut self, table: &str) -> Result<Generation> {
        self.claims(table).generation(table)
    }

    fn set_generation(&mut self, table: &str, generation: &Generation) -> Result<()> {
        self.claims(table).set_generation(table, generation)
    }

    fn exists(&mut self, table: &str) -> Result<bool> {
        Ok(self.gateway.tables()?.iter().any(|name| name == table))
    }

    fn count_rows(&mut self, table: &str, enough: u64) -> Result<u64> {
        if !self.exists(table)? {
            return Ok(0);
        }
        // A disabled table cannot be scanned, so it is taken to have rows.
        if self.gateway.is_enabled(table)? {
            Scan::keys(table).count(&mut self.gateway, enough)
        } else {
            Ok(enough)
        }
    }

    fn plan(&mut self, table: &str, target: &Target) -> Result<Preview> {
        let (Design { name, exists, is_created, families }, encoder) = self.design(table, target)?;
        let mut statements = Vec::new();
        if is_created {
            statements.extend(exists.then(|| format!("disable '{name}'; drop '{name}'")));
            let families = families.iter().map(|Family { name, versions, compression, .. }| {
                format!(", {{NAME => '{name}', VERSIONS => {versions}, COMPRESSION => '{compression}'}}")
            });
            statements.push(format!("create '{name}'{}", String::from_iter(families)));
        } else if target.mode == Mode::Replace {
            statements.push(format!("delete every row of '{name}'"));
        }
        let parts = Vec::from_iter(
            encoder.roles.key.iter().map(|&at| format!("<{}>", target.table.columns[at].name)),
        );
        statements.push(format!(
            "put '{name}', '{}' for each record",
            parts.join(&self.gateway.settings.separator)
        ));
        Ok(Preview { statements, lossy: Vec::new() })
    }

    fn open(&mut self, table: &str, target: &Target) -> Result<Option<(Loader, ChangeEncoder)>> {
        let (design, encoder) = self.design(table, target)?;
        let (workers, key) = (self.options.parallel, encoder.roles.key.clone());
        if !cdm_bulk::replaces(target, &self.options) {
            // A table with no columns yet would fix the families before the fields are known.
            if design.is_created && !target.table.columns.is_empty() {
                let created = self.gateway.create(table, &design.families);
                // Another shard may have been quicker.
                if created.is_err() && !self.exists(table)? {
                    created?;
                }
            }
            return Ok(Some((Loader::new(workers, REQUEST, key, || self.puts(table, target.mode)), encoder)));
        }
        if !self.held.contains_key(table) {
            if design.is_created {
                self.rehearse_creation(&design)?;
            }
            let on_repeat = match target.mode {
                Mode::Upsert | Mode::Sync => OnRepeat::Merge,
                Mode::Skip => OnRepeat::Skip,
                Mode::Append | Mode::Replace | Mode::Fail => OnRepeat::Reject,
            };
            self.held.insert(table.into(), (design, Spool::new(workers, on_repeat, identify)?));
        }
        Ok(Some((Loader::new(None, REQUEST, key, || self.held[table].1.clone()), encoder)))
    }

    fn open_changes(&mut self, table: &str, target: &Target) -> Result<Box<dyn ChangeWriter>> {
        let (Design { families, .. }, encoder) = self.design(table, target)?;
        let key = &encoder.roles.key;
        if encoder.roles.cell.is_some()
            || key.len() != target.key.len()
            || key.iter().any(|part| !target.key.contains(part))
        {
            fail!("changes can be applied to {table} only if its row key is the key that the log has");
        }
        Ok(Box::new(Changes { families, encoder, puts: self.puts(table, Mode::Upsert) }))
    }

    fn finish(&mut self, _: u64) -> Result<()> {
        self.held.values().try_for_each(|(_, spool)| spool.flush())
    }

    fn swap(&mut self, commit: &Commit<'_>) -> Result<()> {
        for (design, spool) in std::mem::take(&mut self.held).values() {
            self.swap_table(design, spool, commit)?;
        }
        Ok(())
    }
}
