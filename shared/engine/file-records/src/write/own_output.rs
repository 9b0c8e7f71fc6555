//! Refuses the records of a job's own earlier output, where a directory or a pattern has swept that up.
//!
//! A table that is read from its own files alone is being rewritten. A file that is named may have been asked
//! for, or a shell has named it; that shows by whether it holds the records of another source already.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cdm_base::{Mode, Result, usage};
use cdm_files::path;
use cdm_stream::Batch;
use xxhash_rust::xxh3::xxh3_64;

use super::config::{Config, Destination};
use crate::layout::{self, PartName};

/// How many records of the output, how many other sources, and how many records of each are compared.
const MOST_OWN: usize = 1 << 20;
const MOST_OTHERS: usize = 1000;
const FIRST_RECORDS: usize = 16;

#[derive(Default)]
pub struct OwnOutput {
    /// The source and the table of the last batch.
    last: Option<(Arc<str>, String)>,
    real_directories: HashMap<String, String>,
    /// By listed directory and table: whether its own files have come, and whether others have.
    seen: HashMap<(String, String), (bool, bool)>,
    /// The last source is the named file that is being written.
    is_in_output: bool,
    /// That file as a source, and hashes of its records.
    output: Option<(Arc<str>, HashSet<u64>)>,
    /// Hashes of the first records of the other sources.
    others: HashMap<Arc<str>, Vec<u64>>,
}

impl OwnOutput {
    pub fn check(&mut self, config: &Config, batch: &Batch) -> Result<()> {
        // --replace-files takes the other files away.
        let Some(source) = batch.source().filter(|_| config.replaced_files.is_none()) else { return Ok(()) };
        let table = &batch.table().name;
        if !self.last.as_ref().is_some_and(|(last, name)| last == source && name == table) {
            self.last = Some((source.clone(), table.clone()));
            self.check_listed(config, source, table)?;
            self.is_in_output = is_named_output(config, source, table);
        }
        let hashes = batch.records().map(|record| xxh3_64(record.json().as_bytes()));
        if self.is_in_output {
            let (_, own) = self.output.get_or_insert_with(|| (source.clone(), HashSet::new()));
            own.extend(hashes.take(MOST_OWN - own.len()));
        } else if !config.has_parts && self.others.len() < MOST_OTHERS {
            let first = self.others.entry(source.clone()).or_default();
            first.extend(hashes.take(FIRST_RECORDS - first.len()));
        }
        Ok(())
    }

    /// Once all records have come.
    pub fn finish(&self) -> Result<()> {
        let Some((output, own)) = &self.output else { return Ok(()) };
        let is_held = |first: &[u64]| !first.is_empty() && first.iter().all(|hash| own.contains(hash));
        if let Some(other) =
            self.others.iter().filter(|(_, first)| is_held(first)).map(|(other, _)| other).min()
        {
            usage!(
                "the source includes {output}, to which an earlier run wrote the rows of {other}, so they would \
                 come twice; give cdm-read --exclude '{}', or write outside the source",
                path::split(output).1
            );
        }
        Ok(())
    }

    fn check_listed(&mut self, config: &Config, source: &str, table: &str) -> Result<()> {
        let Some(place) = config.place() else { return Ok(()) };
        let full_stem = config.path(&config.stem_for(table));
        let (directory, stem) = path::split(&full_stem);
        // A file that comes through a stream is named below its directory, and does not say which that is.
        let streamed = source.strip_prefix("stream:").filter(|_| config.begin.listed.len() == 1);
        let target =
            self.real_directories.entry(directory.into()).or_insert_with(|| place.real_directory(directory));
        for (shown, real) in &config.begin.listed {
            let (Some(name), Some(folder)) =
                (streamed.or(source.strip_prefix(shown.as_str())), target.strip_prefix(real.as_str()))
            else {
                continue;
            };
            let is_own = name.strip_prefix(folder).is_some_and(|name| is_output(config, name, stem));
            let (own, others) = self.seen.entry((real.clone(), full_stem.clone())).or_default();
            (*own, *others) = (*own || is_own, *others || !is_own);
            let is_the_source = config.has_parts && folder.is_empty();
            if *own && (*others || config.mode == Mode::Append && !is_the_source) {
                let pattern = match (config.has_parts, folder) {
                    (true, "") => format!("{stem}-*part*"),
                    (true, _) => format!("{folder}**"),
                    (false, _) => format!("{folder}{stem}"),
                };
                usage!(
                    "the source includes what an earlier run wrote to {}, so its rows would come twice; \
                     give cdm-read --exclude '{pattern}', or write outside the source",
                    config.shown
                );
            }
        }
        Ok(())
    }
}

/// Whether a source is the one file that this run writes. Where `stream:` leads is not known, so there any
/// listed file of that name may be.
fn is_named_output(config: &Config, source: &str, table: &str) -> bool {
    let stem = config.stem_for(table);
    let (full, (folder, file)) = (config.path(&stem), path::split(source));
    let (directory, name) = path::split(&full);
    match config.place() {
        _ if config.has_parts || file != name => false,
        Some(place) if place.location.is_local() => {
            place.real_directory(folder) == place.real_directory(directory)
        }
        Some(_) => source == config.show(&stem),
        None => {
            matches!(config.destination, Destination::Stream)
                && config.begin.listed.keys().any(|listed| source.starts_with(listed.as_str()))
        }
    }
}

/// `name` is below the table's directory, and may go on with an entry of an archive.
fn is_output(config: &Config, name: &str, stem: &str) -> bool {
    if !config.has_parts {
        return name.split('/').next() == Some(stem);
    }
    let file = name.split('/').find(|part| layout::split_folder(part).is_none()).unwrap_or_default();
    PartName::parse(file).map(|part| part.prefix).or_else(|| layout::datax_prefix(file)) == Some(stem)
}
