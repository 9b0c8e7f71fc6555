//! Gives each file to the decoder of its table.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use cdm_base::{Context, Error, Result, fail, usage};
use cdm_files::path;
use cdm_formats::{Compression, DecodeOptions, Decoder, FileName, Format, Messages};
use cdm_stage::{messages, progress};
use cdm_stream::{Emitter, Item, Table, Type};

use super::constants::Constants;
use super::content::{Content, Input};
use super::{Settings, archive, described};
use crate::layout::{self, PartName};
use crate::meta::{self, Meta};
use cdm_clock::Clock;
use cdm_file_copy::Parsed;
use cdm_file_copy::commit::record;
use cdm_source::Recast;

pub type Sender<'a> = dyn Fn(Item) -> Result<()> + 'a;

/// The files of one table.
#[derive(Debug, Clone, PartialEq)]
pub struct Group {
    pub name: String,
    pub meta: Option<Rc<Meta>>,
}

type Decoding<'a> = (Format, Box<dyn Decoder>, Emitter<'a>);

/// A table whose files are being read.
struct Current<'a> {
    group: Group,
    constants: Rc<RefCell<Constants>>,
    /// Made at the first file, which gives the format.
    decoder: Option<Decoding<'a>>,
}

pub struct Parser<'a> {
    pub settings: &'a Settings,
    pub send: &'a Sender<'a>,
    /// For files whose own names and sidecars name no table.
    pub name: String,
    /// The sidecars that have come among the files of a stream or an archive, and by their own names, the
    /// files of such commit records.
    sidecars: HashMap<String, Rc<Meta>>,
    current: Option<Current<'a>>,
    has_tables: bool,
    /// An entry, a sheet or a table was passed over since this was last cleared.
    pub has_left_out: bool,
    /// Under `--state`, the files that an archive may bring again, by the last part of their names.
    pub parsed_before: HashMap<String, Vec<Parsed>>,
}

impl<'a> Parser<'a> {
    pub fn new(settings: &'a Settings, name: String, send: &'a Sender<'a>) -> Self {
        Self {
            settings,
            send,
            name,
            sidecars: HashMap::new(),
            current: None,
            has_tables: false,
            has_left_out: false,
            parsed_before: HashMap::new(),
        }
    }

    /// `outer` is the group of a file's archive, or has the sidecar that was found for it.
    pub fn group_of(&self, input: &Input, outer: Option<&Group>) -> Group {
        let meta = self
            .sidecars
            .get(&input.name)
            .or(self.sidecars.get(&meta::path_for(&input.name)))
            .or(outer.and_then(|outer| outer.meta.as_ref()));
        let by_meta = meta.map(|meta| meta.table.name.clone()).filter(|name| !name.is_empty());
        let by_prefix = PartName::parse(path::split(&input.name).1).map(|part| layout::unescape(part.prefix));
        let name = (self.settings.own.as_table.clone().or(by_meta).or(input.table.clone()).or(by_prefix))
            .unwrap_or_else(|| outer.map_or(&self.name, |outer| &outer.name).clone());
        Group { name, meta: meta.cloned() }
    }

    /// Reads a sidecar or a commit record, and returns whether the file was one, as `own_name` shows.
    pub fn take_bookkeeping(
        &mut self,
        input: &Input,
        own_name: &str,
        content: &mut dyn std::io::Read,
    ) -> Result<bool> {
        if meta::is_sidecar(own_name) {
            self.sidecars.insert(input.name.clone(), Meta::read(content).context(&input.shown)?.into());
        } else if record::is_record(own_name) {
            self.sidecars.extend(described::files_of(&input.name, content).context(&input.shown)?);
        }
        Ok(is_left_out(input, own_name))
    }

    pub fn compression_of(&self, input: &Input) -> Compression {
        match input.archive {
            Some(_) => FileName::parse(&input.name).compression,
            None => self.settings.flags.compression_of(&input.name),
        }
    }

    pub fn format_of(&self, input: &Input, group: &Group) -> Result<Format> {
        let flags = &self.settings.flags;
        let noted = group.meta.as_ref().and_then(|meta| Format::named(&meta.format));
        // A part's extension is always right, and an append may have changed the sidecar's format since.
        let is_told =
            PartName::parse(path::split(&input.name).1).and(FileName::parse(&input.name).format).is_some();
        match noted.filter(|format| flags.chosen_format().is_none() && !is_told && format.can_be_read()) {
            Some(format) => Ok(format),
            None => flags.format_of(&input.name).or_else(|_| flags.format_of(&input.alias)).or_else(|_| {
                if let Some(what) = cdm_formats::unsupported(&input.name) {
                    usage!("{} {what}; --format binary copies files as they are, and --exclude leaves them out", input.shown);
                }
                usage!(
                    "cannot tell the format of {} from its name; give --format (binary copies files as they are), --exclude it, or put sqlite: before a database",
                    input.shown
                )
            }),
        }
    }

    /// Tells the table's columns about a file that is still to come.
    pub fn expect(&mut self, input: &Input, group: &Group) -> Result<()> {
        self.enter(group)?.constants.borrow_mut().learn(input);
        Ok(())
    }

    /// The first of two passes over a file, if the decoder wants that. Returns whether it does.
    pub fn survey(&mut self, input: &Input, group: &Group, content: Content<'_>) -> Result<bool> {
        let compression = self.compression_of(input);
        let (format, decoder, _) = self.decoder(input, group)?;
        if !decoder.wants_survey() {
            return Ok(false);
        }
        content.open(*format, compression, &input.shown, |content| decoder.survey(&input.shown, content))?;
        Ok(true)
    }

    pub fn read(&mut self, input: &Input, group: &Group, content: Content<'_>) -> Result<()> {
        cdm_base::interrupt::check()?;
        let compression = self.compression_of(input);
        if compression.archive().is_some() {
            if input.archive.is_some() {
                fail!(
                    "{} is an archive inside an archive; unpack the outer one, or --exclude it",
                    input.shown
                );
            }
            return archive::read(self, input, group, content, compression);
        }
        if !self.settings.tables.takes(&group.name) {
            self.has_left_out = true;
            return Ok(());
        }
        self.expect(input, group)?;
        let source = &input.shown;
        let (format, decoder, out) = self.decoder(input, group)?;
        content
            .open_for_records(*format, compression, source, |content| decoder.decode(source, content, out))?;
        let has_left_out = decoder.has_left_out();
        self.has_left_out |= has_left_out;
        progress::add_files(1);
        Ok(())
    }

    /// Sends what the current table's decoder holds back.
    pub fn end_table(&mut self) -> Result<()> {
        match self.current.take().and_then(|current| current.decoder) {
            Some((_, mut decoder, mut out)) => decoder.finish(&mut out),
            None => Ok(()),
        }
    }

    pub fn drop_table(&mut self) {
        self.current = None;
    }

    pub fn finish(mut self) -> Result<()> {
        self.end_table()?;
        self.settings.tables.check_found()?;
        if self.has_tables {
            return Ok(());
        }
        // A source with no files still sends a table, so that the target knows to expect records and not files.
        let name = self.settings.own.as_table.clone().unwrap_or(self.name);
        (self.send)(Item::Table(Table { open: true, ..Table::new(name, Vec::new()) }.into()))
    }

    fn enter(&mut self, group: &Group) -> Result<&mut Current<'a>> {
        if self.current.as_ref().is_some_and(|current| current.group != *group) {
            self.end_table()?;
        }
        let Settings { types, own, .. } = self.settings;
        Ok(self.current.get_or_insert_with(|| {
            let constants = Constants::new(group.meta.as_deref(), types, own.file_column.clone());
            Current { group: group.clone(), constants: Rc::new(constants.into()), decoder: None }
        }))
    }

    fn decoder(&mut self, input: &Input, group: &Group) -> Result<&mut Decoding<'a>> {
        let (format, settings, send) = (self.format_of(input, group)?, self.settings, self.send);
        self.has_tables = true;
        let current = self.enter(group)?;
        let made = match current.decoder.take() {
            Some((first, ..)) if first != format => return Err(mixed(input, format, first)),
            Some(made) => made,
            None => start(settings, format, input, group, current.constants.clone(), send)?,
        };
        Ok(current.decoder.insert(made))
    }
}

/// Whether a file that was not asked for by name is passed over. One that looks like data is mentioned.
pub fn is_left_out(input: &Input, own_name: &str) -> bool {
    let is_left_out = layout::is_bookkeeping(own_name);
    let is_foreign = meta::is_sidecar(own_name) || path::split(own_name).1.starts_with("._");
    if is_left_out && !is_foreign && FileName::parse(own_name).format.is_some() {
        messages::note(format_args!("left out {}, which is hidden or temporary", input.shown));
    }
    is_left_out
}

pub fn mixed(input: &Input, format: Format, first: Format) -> Error {
    Error::usage(format!(
        "{} is {format} and the files before it are {first}; choose files with --include, or give --format",
        input.shown
    ))
}

fn start<'a>(
    settings: &Settings,
    format: Format,
    first: &Input,
    group: &Group,
    constants: Rc<RefCell<Constants>>,
    send: &'a Sender<'a>,
) -> Result<Decoding<'a>> {
    settings.check_flags(format, first.archive.is_some())?;
    let is_own = |name: &String| !constants.borrow().has(name);
    let types: Vec<_> = settings.types.iter().filter(|(name, _)| is_own(name)).cloned().collect();
    let typed = types.iter().map(|(name, _)| name).filter(|_| !settings.columns.is_empty());
    let wanted = settings.columns.iter().chain(typed).filter(|name| is_own(name)).cloned().collect();
    let pass = move |item| constants.borrow_mut().pass(item, send);
    let mut options = DecodeOptions {
        threads: settings.threads,
        wanted,
        is_own: group.meta.is_some()
            || first.table.is_some()
            || PartName::parse(path::split(&first.name).1).is_some(),
        messages: Messages { warn: messages::warn, note: messages::note },
        ..DecodeOptions::new(&group.name, settings.clock)
    };
    if format.reading.as_ref().is_some_and(|reading| !reading.applies_types) {
        return Ok((
            format,
            settings.flags.decoder(format, options)?,
            recasting(types, &settings.clock, pass),
        ));
    }
    let (flags, schema, clock) = described::parsing(settings, format, group.meta.as_deref())?;
    (options.schema, options.types, options.clock) = (schema, types, clock);
    Ok((format, flags.decoder(format, options)?, Emitter::new(pass)))
}

/// Applies `--type` to files whose columns have types already.
fn recasting<'a>(
    types: Vec<(String, Type)>,
    clock: &Clock,
    pass: impl FnMut(Item) -> Result<()> + 'a,
) -> Emitter<'a> {
    if types.is_empty() {
        return Emitter::new(pass);
    }
    let zone = clock.given_zone();
    let (mut out, mut recast) = (Emitter::new(pass), Recast::new(&Table::default(), &[], None));
    Emitter::new(move |item| match item {
        Item::Table(table) => {
            cdm_base::names::find_all("field", types.iter().map(|(name, _)| name), table.names())
                .context("--type")?;
            recast = Recast::new(&table, &types, zone);
            out.table(recast.table.clone())
        }
        Item::Records(batch) => {
            out.source(batch.source().cloned())?;
            batch.records().try_for_each(|record| recast.pass(record, &mut out))?;
            out.flush()
        }
        item => out.send(item),
    })
}
