//! The files of a store, sorted into tables before any is parsed.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::rc::Rc;

use cdm_base::{Context, Kind, Result, workers};
use cdm_files::path;
use cdm_formats::{Compression, FileName, Format};
use cdm_stage::{messages, progress};
use cdm_stream::Item;

use super::content::{Content, Input};
use super::described;
use super::growth::{self, Lines};
use super::offsets::Tapped;
use super::parser::{self, Group, Parser};
use super::resume::Resuming;
use crate::meta::{self, Meta};
use cdm_file_copy::{Choice, Chosen, Fingerprint, Selection};

/// Remote files up to this size are fetched several at a time, since each costs round trips.
const SMALL_BYTES: u64 = 256 << 10;
/// Enough for the schema of most files. For the others, the whole file is fetched.
const SCHEMA_BYTES: u64 = 128 << 10;
const FETCHED_AHEAD: usize = 64;
/// With more files than this, listing a directory finds sidecars sooner than asking for each.
const FEW_FILES: usize = 4;

/// Who keeps track of how far the files have been read.
pub struct Course<'a> {
    pub lines: &'a Lines,
    pub resuming: Option<&'a Resuming>,
    pub start_table: &'a dyn Fn() -> Result<()>,
}

pub fn read(
    selection: &Selection,
    parser: &mut Parser<'_>,
    course: &Course<'_>,
    only_describes: bool,
) -> Result<()> {
    let mut files = Vec::new();
    for choice in selection.files()? {
        match choice? {
            Choice::File(file) if is_data(&file) => files.push(file),
            Choice::File(_) => {}
            Choice::State(state) => (parser.send)(Item::State(*state))?,
            Choice::Reject(reject) => {
                reject.source.as_deref().into_iter().for_each(messages::hide_folders);
                (parser.send)(Item::Reject(reject))?;
            }
        }
    }
    let flags = &parser.settings.flags;
    let unpack = |file: &Chosen| -> Result<Box<dyn Read>> {
        Ok(flags.compression_of(file.name()).inline_reader(file.read_from(0)?)?)
    };
    for state in cdm_file_copy::follow_renames(&mut files, &unpack)? {
        (parser.send)(Item::State(state))?;
    }
    if let Some(archive) = files.iter().find(|file| flags.compression_of(file.name()).archive().is_some()) {
        parser.parsed_before = cdm_file_copy::parsed_before(archive)?;
    }
    let mut tables = into_tables(files, parser)?;
    for (group, files) in &mut tables {
        files
            .iter_mut()
            .filter(|file| file.is_tracked())
            .try_for_each(|file| examine(file, group, parser))?;
    }
    if let Some(resuming) = course.resuming {
        resuming.plan(tables.iter().flat_map(|(_, files)| files))?;
    }
    for (group, files) in tables {
        (course.start_table)()?;
        match read_table(&files, &group, selection.workers(), parser, course) {
            // The first record ends a description, and other tables are still to come.
            Err(error) if only_describes && *error.kind() == Kind::Stopped => parser.drop_table(),
            outcome => outcome?,
        }
    }
    Ok(())
}

fn examine(file: &mut Chosen, group: &Group, parser: &Parser<'_>) -> Result<()> {
    let input = Input::stored(file);
    let is_archive = parser.compression_of(&input).archive().is_some();
    let format = if is_archive { None } else { Some(parser.format_of(&input, group)?) };
    growth::examine(file, format, &parser.settings.flags).context(&input.shown)?;
    file.repeat_notice()?.map_or(Ok(()), |notice| (parser.send)(Item::State(notice)))
}

fn is_data(file: &Chosen) -> bool {
    let was_named = file.path() == file.place().location.path;
    let name = FileName::parse(file.name());
    let is_marker =
        file.size() == Some(0) && name.format.is_none() && name.compression.extension().is_empty();
    // A shell that expands `out/*` names the sidecars too.
    let is_sidecar = meta::is_sidecar(file.name());
    !is_sidecar && (was_named || !(is_marker || parser::is_left_out(&Input::stored(file), file.name())))
}

fn into_tables(files: Vec<Chosen>, parser: &Parser<'_>) -> Result<Vec<(Group, Vec<Chosen>)>> {
    let mut sidecars = Sidecars { lists: files.len() > FEW_FILES, ..Sidecars::default() };
    let mut tables: Vec<(Group, Vec<Chosen>)> = Vec::new();
    let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
    let mut formats = HashMap::new();
    let groups = described::groups(&files, parser, |file| sidecars.find(file))?;
    for (file, group) in files.into_iter().zip(groups) {
        let input = Input::stored(&file);
        let is_archive = parser.compression_of(&input).archive().is_some();
        if !is_archive && !parser.settings.tables.takes(&group.name) {
            continue;
        }
        let namesakes = by_name.entry(group.name.clone()).or_default();
        let index = namesakes.iter().copied().find(|&index| tables[index].0 == group).unwrap_or_else(|| {
            namesakes.push(tables.len());
            tables.push((group.clone(), Vec::new()));
            tables.len() - 1
        });
        if !is_archive {
            let format = parser.format_of(&input, &group)?;
            let first = *formats.entry(index).or_insert(format);
            if first != format {
                return Err(parser::mixed(&input, format, first));
            }
        }
        tables[index].1.push(file);
    }
    Ok(tables)
}

#[derive(Default)]
struct Sidecars {
    lists: bool,
    /// The names of the sidecars in each directory, as messages show it.
    listed: HashMap<String, HashSet<String>>,
    read: HashMap<String, Option<Rc<Meta>>>,
}

impl Sidecars {
    fn find(&mut self, file: &Chosen) -> Result<Option<Rc<Meta>>> {
        let (place, sidecar) = (file.place(), meta::path_for(&file.path()));
        let (directory, name) = path::split(&sidecar);
        if !place.capabilities().list {
            return Ok(None);
        }
        if self.lists {
            let names = match self.listed.entry(place.show(directory)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let mut names = HashSet::new();
                    permitted(place.list(directory, false, |entry| {
                        names.extend(meta::is_sidecar(&entry.name).then_some(entry.name));
                        Ok(())
                    }))?;
                    unknown.insert(names)
                }
            };
            if !names.contains(name) {
                return Ok(None);
            }
        }
        let shown = place.show(&sidecar);
        if !self.read.contains_key(&shown) {
            let content = match permitted(place.stat(&sidecar))? {
                Some(_) => place.read_start(&sidecar, meta::MAX_BYTES)?,
                None => None,
            };
            let meta = content.map(|content| Meta::read(&content[..])).transpose().context(&shown)?;
            self.read.insert(shown.clone(), meta.map(Rc::new));
        }
        Ok(self.read[&shown].clone())
    }
}

/// An account that may read a file may lack the right to list its directory.
fn permitted<T: Default>(lookup: Result<T>) -> Result<T> {
    cdm_base::interrupt::check()?;
    match lookup {
        Err(error) if !error.is_temporary() => {
            messages::verbose(format_args!("cannot look for a schema sidecar: {error}"));
            Ok(T::default())
        }
        other => other,
    }
}

fn read_table(
    files: &[Chosen],
    group: &Group,
    workers: usize,
    parser: &mut Parser<'_>,
    course: &Course<'_>,
) -> Result<()> {
    let Course { lines, resuming, .. } = *course;
    let mut has_archives = false;
    for input in files.iter().map(Input::stored) {
        has_archives |= parser.compression_of(&input).archive().is_some();
        parser.expect(&input, group)?;
    }
    let typed = match files.first() {
        Some(first) if !has_archives => {
            Some(parser.format_of(&Input::stored(first), group)?).filter(|format| format.is_typed)
        }
        _ => None,
    };
    if let Some(format) = typed.filter(|_| files.len() > 1) {
        survey_schemas(files, format, group, workers, parser)?;
    }
    for file in files.iter().filter(|_| !has_archives && typed.is_none()) {
        if !parser.survey(&Input::stored(file), group, Content::Stored(file, None))? {
            break;
        }
        progress::expect_bytes(file.size().unwrap_or(0));
    }
    let mut delivered = Vec::new();
    for files in files.chunks(FETCHED_AHEAD) {
        let threads = if files.iter().any(is_worth_fetching) { workers } else { 1 };
        let may_be_done = resuming.is_some_and(Resuming::is_behind);
        let fetched = workers::map(threads, files.iter().collect(), |file| {
            Ok((is_worth_fetching(file) && !may_be_done).then(|| fetch(file)))
        })?;
        for (file, fetched) in files.iter().zip(fetched) {
            let is_archive = || parser.compression_of(&Input::stored(file)).archive().is_some();
            if resuming.is_some_and(|resuming| resuming.start_file(is_archive())) {
                progress::expect_fewer_bytes(file.size().unwrap_or(0));
                continue;
            }
            if file.is_tracked() {
                lines.follow(file);
            }
            parser.has_left_out = false;
            if read_file(file, fetched, group, parser, resuming)? && file.is_tracked() {
                delivered.push((file, parser.has_left_out));
            }
        }
    }
    // Only now have the records of small files gone out.
    parser.end_table()?;
    for (file, is_partial) in delivered {
        if let Some(mut state) = file.state(Some(lines.finish(file)))? {
            if is_partial {
                Fingerprint::mark_partial(&mut state)?;
            }
            let narrowed = parser.settings.part.of_file(is_partial);
            if !narrowed.is_empty() {
                Fingerprint::note_narrowed(&mut state, narrowed)?;
            }
            (parser.send)(Item::State(state))?;
        }
    }
    Ok(())
}

/// Shows the decoder the schema of each file. What is wrong with one is reported when its turn comes.
fn survey_schemas(
    files: &[Chosen],
    format: Format,
    group: &Group,
    workers: usize,
    parser: &mut Parser<'_>,
) -> Result<()> {
    // It lies at the end of a file that needs seeking, and otherwise at the start.
    let fetch = |file: &Chosen| -> Result<Vec<u8>> {
        let start = if format.needs_seek { file.size().unwrap_or(0).saturating_sub(SCHEMA_BYTES) } else { 0 };
        let mut bytes = Vec::new();
        file.read_from(start)?.take(SCHEMA_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    for files in files.chunks(FETCHED_AHEAD) {
        let pieces = workers::map(workers, files.iter().collect(), |file| Ok(fetch(file)))?;
        for (file, piece) in files.iter().zip(pieces) {
            cdm_base::interrupt::check()?;
            let input = Input::stored(file);
            let is_wanted = piece
                .and_then(|piece| parser.survey(&input, group, Content::Borrowed(&mut &piece[..])))
                .or_else(|_| parser.survey(&input, group, Content::Stored(file, None)));
            if matches!(is_wanted, Ok(false)) {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn is_worth_fetching(file: &Chosen) -> bool {
    !file.place().location.is_local() && file.size().is_some_and(|size| size <= SMALL_BYTES)
}

fn fetch(file: &Chosen) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    file.open()?.read_to_end(&mut content)?;
    Ok(content)
}

/// A file that fails before its first record is a reject. Later, its records could not be taken back.
/// Returns whether it was read.
fn read_file(
    file: &Chosen,
    fetched: Option<Result<Vec<u8>>>,
    group: &Group,
    parser: &mut Parser<'_>,
    resuming: Option<&Resuming>,
) -> Result<bool> {
    let input = Input::stored(file);
    let seeks =
        parser.compression_of(&input).archive().is_some() || parser.format_of(&input, group)?.needs_seek;
    let outcome = match fetched {
        Some(fetched) => {
            fetched.map(|content| parser.read(&input, group, Content::Borrowed(&mut &content[..])))
        }
        None if seeks => Ok(parser.read(&input, group, Content::Stored(file, None))),
        None if let Some(resuming) = resuming
            && is_made_of_lines(file, &input, group, parser)? =>
        {
            (file.verify().and_then(|()| file.open())).map(|reader| {
                let gap = resuming.gap();
                let mut content = Tapped { file, content: Box::new(reader), places: &resuming.places, gap };
                parser.read(&input, group, Content::Borrowed(&mut content)).map_err(|error| match gap {
                    Some(gap) if error.detail().is_none() && error.message().contains(", line ") => {
                        let left_out = gap.next - gap.first;
                        error.with_detail(format!(
                            "  that does not count {left_out} lines that an earlier run read"
                        ))
                    }
                    _ => error,
                })
            })
        }
        None => (file.verify().and_then(|()| file.open()))
            .map(|reader| parser.read(&input, group, Content::Stored(file, Some(reader.into())))),
    };
    match outcome {
        Ok(parsed) => parsed.map(|()| true),
        Err(error) => (parser.send)(Item::Reject(file.reject(None, error)?.into())).map(|()| false),
    }
}

/// Whether each record starts on a line of its own, at an offset that can be read from.
fn is_made_of_lines(file: &Chosen, input: &Input, group: &Group, parser: &Parser<'_>) -> Result<bool> {
    let format = parser.format_of(input, group)?;
    let is_plain = file.can_open_at() && parser.compression_of(input) == Compression::None;
    Ok(is_plain && Some(format) != Format::named("json") && parser.settings.flags.can_grow(format, None)?)
}
