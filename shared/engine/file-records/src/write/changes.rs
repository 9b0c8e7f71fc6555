//! What a commit does to one table's files, as decided under the claim.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use cdm_base::{Error, Mode, Result, fail};
use cdm_file_copy::parts::up_through_partitions;
use cdm_files::{Entry, EntryKind, path};

use super::config::Config;
use super::folder::{self, Folder};
use super::follow::follow;
use super::kept::{self, is_of_other_shard};
use super::listing::Listing;
use super::scope::Scope;
use super::table::TableOutput;
use crate::layout::{PartName, is_bookkeeping};
use crate::meta::{self, Meta};

pub struct Changes {
    /// The data files that are overwritten or go, by their paths.
    pub old: BTreeMap<String, Entry>,
    /// Their `.md5` files and schema sidecars.
    pub old_sidecars: Vec<Entry>,
    /// How the table is described from now on.
    pub meta: Meta,
    /// The position in the record of the parts that stay.
    pub joins: Option<usize>,
    /// For each folder that was written, the other shards that have parts there.
    pub other_shards: BTreeMap<String, BTreeSet<u32>>,
}

/// `start` is the target as this run first saw it.
pub fn of_table(
    config: &Config,
    output: &TableOutput,
    folders: &[&Folder],
    start: &Listing,
    now: &mut Listing,
) -> Result<Changes> {
    let mut changes = Changes {
        old: BTreeMap::new(),
        old_sidecars: Vec::new(),
        meta: output.meta.clone(),
        joins: None,
        other_shards: BTreeMap::new(),
    };
    let directory = config.path(&output.directory);
    if config.has_parts {
        let written = folders.iter().map(|folder| &folder.directory[output.directory.len()..]).collect();
        changes.find_parts(config, output, &written, now)?;
        changes.join(config, output, &written, start, now)?;
        check_outdated(config, output, &written, now)?;
    } else {
        changes.find_file(config, &format!("{directory}{}", output.stem), now)?;
    }
    if changes.old.is_empty() && !output.has_sidecar(config) && !config.has_parts {
        return Ok(changes);
    }
    if config.scope == Scope::All || config.meta || !config.has_parts {
        let schema = format!("{directory}{}", meta::name_for(&output.stem));
        for sidecar in [format!("{schema}.md5"), schema] {
            changes.old_sidecars.extend(now.file(&sidecar, config.has_parts || config.varies_by_table())?);
        }
    }
    for path in changes.old.keys() {
        let Some(known) = now.known(path) else { continue };
        let write = known.write();
        let came_meanwhile = start.known(path).is_none_or(|before| before.write().commit != write.commit);
        if came_meanwhile
            && write.run > config.begin.run
            && write.selection.as_ref().is_some_and(|own| output.selections.contains(own))
        {
            return Err(Error::temporary(format!(
                "a run that read the same source later than this one has written {} meanwhile",
                config.show_path(path)
            )));
        }
    }
    Ok(changes)
}

impl Changes {
    fn find_file(&mut self, config: &Config, path: &str, now: &mut Listing) -> Result<()> {
        let lists = config.varies_by_table();
        let Some(entry) = now.file(path, lists)? else { return Ok(()) };
        match config.mode {
            Mode::Fail => return Err(folder::taken(&config.show_path(path))),
            Mode::Append => {
                return Err(Error::temporary(format!(
                    "{} appeared while this run was writing",
                    config.show_path(path)
                )));
            }
            Mode::Replace | Mode::Skip | Mode::Upsert | Mode::Sync => {}
        }
        self.old_sidecars.extend(now.file(&format!("{path}.md5"), lists)?);
        self.old.insert(path.into(), entry);
        Ok(())
    }

    fn find_parts(
        &mut self,
        config: &Config,
        output: &TableOutput,
        written: &HashSet<&str>,
        now: &mut Listing,
    ) -> Result<()> {
        let (directory, prefix) = (config.path(&output.directory), &output.stem);
        if config.mode == Mode::Append {
            return Ok(());
        }
        let reached: HashSet<&str> =
            written.iter().flat_map(|folder| up_through_partitions(folder)).collect();
        let folders = now.walk(&directory, |folder| {
            config.scope.may_reach(&folder[directory.len()..], written, &reached)
        })?;
        for folder in written {
            folder::check_parts(config, now, &directory, &format!("{directory}{folder}"), prefix, false)?;
            self.other_shards.insert(format!("{}{folder}{prefix}", output.directory), BTreeSet::new());
        }
        for (folder, listed) in folders {
            let below = &folder[directory.len()..];
            if !config.scope.removes(below, written) {
                continue;
            }
            if let Some(start) = config.replaced_files.as_ref().filter(|_| below.is_empty()) {
                let parts = listed.prefixes().filter(|own| *own != prefix).flat_map(|own| listed.parts(own));
                for file in parts.chain(listed.others.values()) {
                    let name = path::split(&file.name).1;
                    if file.kind != EntryKind::Directory && name.starts_with(start) && !is_bookkeeping(name) {
                        self.old.insert(file.name.clone(), file.clone());
                    }
                }
            }
            for part in listed.parts(prefix) {
                if is_of_other_shard(config, part) {
                    let shard = PartName::parse(path::split(&part.name).1).and_then(|part| part.shard);
                    if let Some(others) =
                        self.other_shards.get_mut(&format!("{}{below}{prefix}", output.directory))
                    {
                        others.extend(shard.map(|shard| shard.index));
                    }
                } else if part.name.ends_with(".md5") {
                    self.old_sidecars.push(part.clone());
                } else {
                    self.old.insert(part.name.clone(), part.clone());
                }
            }
        }
        Ok(())
    }

    /// Checks that the parts as they were written fit those that stay.
    fn join(
        &mut self,
        config: &Config,
        output: &TableOutput,
        written: &HashSet<&str>,
        start: &Listing,
        now: &mut Listing,
    ) -> Result<()> {
        if output.table.columns.is_empty() {
            return Ok(());
        }
        let (directory, own) = (config.path(&output.directory), &output.meta);
        let found = kept::find(config, now, (&directory, &output.stem), own, written, output.kept.as_ref())?;
        let Some(kept) = found else { return Ok(()) };
        let followed = follow(&kept.meta, own, config.adds_columns).and_then(|followed| {
            let layout = |meta: &Meta| -> Vec<_> {
                let columns = meta.stored_table().columns.into_iter().filter(|_| !meta.names_every_field());
                columns.map(|column| (column.name, meta.is_columnar().then_some(column.kind))).collect()
            };
            let merged = Meta { table: followed.table, ..own.clone() };
            if !followed.converted.is_empty() || layout(&merged) != layout(own) {
                fail!("its columns differ");
            }
            Ok(merged)
        });
        let commit =
            |listing: &Listing| listing.known(&kept.part.name).map(|known| known.write().commit.clone());
        match followed {
            Ok(merged) => (self.meta, self.joins) = (merged, kept.position),
            // A retry will find those parts at its start, and take their types.
            Err(difference) if commit(start) != commit(now) => {
                return Err(Error::temporary(format!(
                    "another run has written {} meanwhile, and {difference}",
                    config.show_path(&kept.part.name)
                )));
            }
            Err(_) if kept.may_go => return Ok(()),
            Err(difference) => return Err(kept::refusal(config, &kept, &difference)),
        }
        // Rows that come from several reads may repeat a key, unless each has a partition to itself.
        let key = &self.meta.table.key;
        let is_apart =
            config.scope != Scope::Nothing && own.partition_by.iter().all(|column| key.contains(column));
        let is_one_read = config.mode != Mode::Append && is_of_other_shard(config, &kept.part);
        if !config.meta && (*key != kept.meta.table.key || !(is_apart || is_one_read)) {
            self.meta.table.key.clear();
        }
        Ok(())
    }
}

/// Fails if a partition would stay that was written from what this run has read. Either its rows have moved
/// to other partitions, or the source is reused for new ones.
fn check_outdated(
    config: &Config,
    output: &TableOutput,
    written: &HashSet<&str>,
    now: &mut Listing,
) -> Result<()> {
    let directory = config.path(&output.directory);
    if config.scope != (Scope::Partitions { is_chosen: false }) {
        return Ok(());
    }
    let Some(indexed) = now.record(&directory) else { return Ok(()) };
    let writes = indexed.record.tables.iter().flat_map(|table| &table.writes);
    let same =
        writes.filter(|write| write.selection.as_ref().is_some_and(|own| output.selections.contains(own)));
    for name in same.flat_map(|write| &write.files) {
        let (folder, path) = (path::split(name).0, format!("{directory}{name}"));
        if config.scope.removes(folder, written) {
            continue;
        }
        let listed = now.partition(&directory, &format!("{directory}{folder}"))?;
        if listed.parts(&output.stem).iter().any(|part| part.name == path && !is_of_other_shard(config, part))
        {
            fail!(
                "{} would stay, and was written from the same selection of the same source. If it is outdated, give \
                 --replace-scope all, or --replace-where with the folder that this run renews; if the source holds other \
                 rows each time, give --replace-scope partitions",
                config.show_path(&format!("{directory}{folder}"))
            );
        }
    }
    Ok(())
}

/// A table that is read from a file is named after it, so a corrected delivery under another name gets another
/// prefix. Fails if such parts would stay in a partition that is replaced.
pub fn check_renamed(
    config: &Config,
    output: &TableOutput,
    folders: &[&Folder],
    now: &mut Listing,
) -> Result<()> {
    if config.has_prefix || config.partition_by.is_empty() || config.scope == Scope::Nothing {
        return Ok(());
    }
    let directory = config.path(&output.directory);
    let written: HashSet<&str> =
        folders.iter().map(|folder| &folder.directory[output.directory.len()..]).collect();
    let reached = written.iter().flat_map(|folder| up_through_partitions(folder)).collect();
    let listings = now
        .walk(&directory, |folder| config.scope.may_reach(&folder[directory.len()..], &written, &reached))?;
    let columns: HashSet<&str> = output.table.names().collect();
    for (folder, listed) in listings {
        if !config.scope.removes(&folder[directory.len()..], &written) {
            continue;
        }
        for prefix in listed.prefixes().filter(|prefix| *prefix != output.stem) {
            let Some(part) = listed.parts(prefix).first() else { continue };
            let Some(known) = now.known(&part.name) else { continue };
            if Meta::from_value(known.description())?.table.names().collect::<HashSet<_>>() == columns {
                fail!(
                    "{} has this table's columns, and would stay beside the new parts. To replace it, give \
                     --file-prefix {prefix}; if it is another table, give --file-prefix {}",
                    config.show_path(&part.name),
                    output.stem
                );
            }
        }
    }
    Ok(())
}
