//! One table of the stream: where its files go, and which columns they have.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cdm_base::{Context, Result, usage};
use cdm_files::path;
use cdm_formats::EncodeOptions;
use cdm_stream::{Column, Raw, Table, Type, number};

use super::align;
use super::config::Config;
use super::follow::follow;
use super::kept::{self, KeptPart};
use super::listing::Listing;
use super::scope::Scope;
use crate::meta::Meta;

pub struct TableOutput {
    /// The columns of its files, and those of its partition.
    pub table: Arc<Table>,
    /// As it came in the stream.
    own: Arc<Table>,
    pub meta: Meta,
    /// Below the root.
    pub directory: String,
    /// The file's name, or the prefix of the parts.
    pub stem: String,
    pub partition: Vec<usize>,
    pub columns: Vec<usize>,
    /// Buckets by the values of their partition, as JSON.
    pub buckets: HashMap<String, usize>,
    /// The parts that stayed when the table began, if it follows them.
    pub kept: Option<KeptPart>,
    /// The columns whose values are made to fit the types of those parts.
    pub converted: HashSet<String>,
    /// The permissions of its old files, if they are private.
    pub mode: Option<u32>,
    /// Those that its records have come from.
    pub selections: HashSet<String>,
}

impl TableOutput {
    /// Refuses a table that cannot be written, before any of its data moves.
    pub fn new(config: &Config, listing: Option<&mut Listing>, table: &Arc<Table>) -> Result<Self> {
        Self::for_partitions(config, listing, table, &HashSet::new())
    }

    /// The same for a table whose records are known to fill the `written` partitions.
    pub fn for_partitions(
        config: &Config,
        listing: Option<&mut Listing>,
        table: &Arc<Table>,
        written: &HashSet<&str>,
    ) -> Result<Self> {
        let full_stem = config.stem_for(&table.name);
        let (directory, stem) = path::split(&full_stem);
        let mut output = Self {
            table: Arc::default(),
            own: table.clone(),
            meta: config.describe(table, &[], stem),
            directory: directory.into(),
            stem: stem.into(),
            partition: Vec::new(),
            columns: Vec::new(),
            buckets: HashMap::new(),
            kept: None,
            converted: HashSet::new(),
            mode: None,
            // A table that has no rows is still a selection.
            selections: config.begin.selection_from(&table.name, &config.partition_by).into_iter().collect(),
        };
        output.set_table(config, table.clone())?;
        if let Some(listing) = listing {
            listing.open([config.path(directory).as_str()]).or_else(|error| {
                // A file of that name which is no record does not concern a named file.
                if config.has_parts || error.is_temporary() { Err(error) } else { Ok(()) }
            })?;
            if config.has_parts && !table.columns.is_empty() {
                output.follow_kept(config, listing, written)?;
            }
        }
        if !output.columns.is_empty() {
            let (table, columns, name) = (&output.table, &output.columns[..], &config.entry_name(&full_stem));
            config.encoder(EncodeOptions::new(table, columns, name, config.clock))?;
        }
        Ok(output)
    }

    /// A store that has layouts in place of types would take the base64 in a text file for the value,
    /// and would make hashes of strings.
    pub fn has_sidecar(&self, config: &Config) -> bool {
        let is_bare = !config.has_parts && !config.format.is_typed && !config.holds_tables();
        let has_bytes = || self.table.columns.iter().any(|column| column.kind == Type::Bytes);
        let needs_one = self.table.layout().is_some_and(|layout| layout == "strings" || has_bytes());
        config.meta || is_bare && config.uploader().is_some() && needs_one
    }

    fn set_table(&mut self, config: &Config, table: Arc<Table>) -> Result<()> {
        // An empty source may have no columns to find the names among.
        let names = config.partition_by.iter().filter(|_| !table.columns.is_empty());
        self.partition =
            names.map(|name| table.find(name)).collect::<Result<_>>().context("--partition-by")?;
        self.columns = (0..table.columns.len()).filter(|at| !self.partition.contains(at)).collect();
        if self.columns.len() + self.partition.len() != table.columns.len() {
            usage!("--partition-by names a column twice");
        } else if self.columns.is_empty() && !self.partition.is_empty() {
            usage!("--partition-by leaves no column of {:?} for the files", table.name);
        }
        self.meta = config.describe(&table, &self.partition, &self.stem);
        self.table = table;
        Ok(())
    }

    fn follow_kept(&mut self, config: &Config, listing: &mut Listing, written: &HashSet<&str>) -> Result<()> {
        let directory = config.path(&self.directory);
        let any = listing.find_part(&directory, &self.stem, &|_| true, &|_| true)?;
        let Some(any) = any else { return Ok(()) };
        let beside = listing.folder(path::split(&any.name).0)?;
        self.mode = beside
            .parts(&self.stem)
            .iter()
            .filter(|part| !part.name.ends_with(".md5"))
            .find_map(|part| part.mode);
        let found = kept::find(config, listing, (&directory, &self.stem), &self.meta, written, None)?;
        let Some(kept) = found else { return Ok(()) };
        match follow(&kept.meta, &self.meta, config.adds_columns) {
            Ok(followed) => {
                self.converted = followed.converted;
                self.set_table(config, Table { name: self.table.name.clone(), ..followed.table }.into())?;
                self.kept = Some(kept);
                Ok(())
            }
            // Only the end of the stream shows whether it replaces them all.
            Err(_) if kept.may_go => Ok(()),
            Err(_)
                if matches!(config.scope, Scope::Partitions { .. })
                    && kept.meta.partition_by.starts_with(&self.meta.partition_by) =>
            {
                Ok(())
            }
            Err(difference) => Err(kept::refusal(config, &kept, &difference)),
        }
    }

    /// Says how to rewrite the parts that stay, so that their `column` takes a value that it does not.
    pub fn remedy(&self, config: &Config, column: &Column, value: Raw<'_>) -> String {
        let own = self.own.position(&column.name).map(|at| &self.own.columns[at].kind);
        let wider = wider(&column.kind, own, value);
        let directory = quoted(&config.show(&self.directory));
        let recorded = self.kept.as_ref().filter(|kept| kept.position.is_some());
        let table = quoted(recorded.map_or(&self.stem, |kept| &kept.meta.table.name));
        let mut layout = format!("--format {} --file-prefix {}", config.format, quoted(&self.stem));
        if !config.partition_by.is_empty() {
            layout +=
                &format!(" --partition-by {} --replace-scope all", quoted(&config.partition_by.join(",")));
        }
        format!(
            "to widen them, run once, with this run's other format flags: cdm-read {directory} --table {table} --type {} | \
             cdm-write {directory} --mode replace {layout}",
            quoted(&format!("{}={wider}", column.name))
        )
    }

    /// The table has come again, perhaps with other columns. Returns whether its open parts must end.
    pub fn resume(&mut self, config: &Config, table: &Table) -> Result<bool> {
        if !config.has_parts {
            // A named file keeps its columns, and text takes values of any type.
            let kinds: HashMap<_, _> =
                table.columns.iter().map(|column| (&column.name, (&column.kind, column.guessed))).collect();
            for column in &mut self.meta.table.columns {
                column.guessed |=
                    kinds.get(&column.name).is_some_and(|&(kind, guessed)| guessed || *kind != column.kind);
                column.nullable |= !kinds.contains_key(&column.name);
            }
            return Ok(false);
        }
        let wide = match &self.kept {
            Some(kept) => {
                let own = Meta { table: table.clone(), ..self.meta.clone() };
                let followed = follow(&self.meta, &own, config.adds_columns);
                let followed = followed.map_err(|difference| kept::refusal(config, kept, &difference))?;
                self.converted = followed.converted;
                followed.table
            }
            None => align::widened(&self.table, table),
        };
        let has_changed = wide != *self.table;
        if has_changed {
            self.set_table(config, wide.into())?;
        }
        Ok(has_changed)
    }
}

/// A type for the values of `old`, and for `value`, whose column the stream gives as `own`.
fn wider(old: &Type, own: Option<&Type>, value: Raw<'_>) -> Type {
    let scale_of = |kind: &Type| match kind {
        Type::Decimal(Some((_, scale))) => Some(*scale),
        _ => kind.integer_range().map(|_| 0),
    };
    let plain = number::is_json(value.json()).then(|| number::plain(value.json())).flatten();
    let (Some(old), Some(own), Some(plain)) = (scale_of(old), own.map_or(Some(0), scale_of), plain) else {
        return Type::String(None);
    };
    let scale = old.max(own).max(plain.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u32));
    // Whatever else, the 19 digits of a whole number must still fit.
    let fits = scale <= 19 && number::digits(&plain).0 + scale as usize <= 38;
    if fits { Type::Decimal(Some((38, scale))) } else { Type::String(None) }
}

/// For a shell.
fn quoted(word: &str) -> String {
    if word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./,=".contains(&byte)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
