//! Files parsed into records: from any store, from `-` and from `stream:`.

mod archive;
mod constants;
mod content;
mod described;
mod growth;
mod inbox;
mod naming;
mod offsets;
mod parser;
mod part;
pub mod probe;
mod repacked;
mod replay;
mod resume;
mod stdin_file;
mod stored;
mod tables;
mod writers;

use std::cell::RefCell;
use std::io::IsTerminal;

use cdm_base::{Given, Result, usage};
use cdm_clock::Clock;
use cdm_files::Globs;
use cdm_formats::{Format, ReadFlags};
use cdm_links::Location;
use cdm_stream::{Begin, Emitter, End, MaxErrors, Narrowing, Reader, Type};
use clap::Args;

pub use self::stdin_file::StdinFile;

use self::content::{Content, Input};
use self::growth::Lines;
use self::naming::TableChoice;
use self::parser::Parser;
use self::part::PartChoice;
use self::resume::Resuming;
use cdm_commit::resume::Resume;
use cdm_file_copy::{ChooseArgs, Parsing, Selection};
use cdm_source::{ReadRequest, Source};

/// A higher `--parallel` is meant for a store's connections.
const MOST_THREADS: usize = 8;

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Files to records")]
pub struct RecordReadArgs {
    /// Add a column that names the file each record came from
    #[arg(long, value_name = "NAME")]
    file_column: Option<String>,

    /// Read all files as one table of this name, whatever they and their sidecars are called
    #[arg(long, value_name = "NAME")]
    as_table: Option<String>,
}

/// The flags that bear on reading records from files.
#[derive(Debug, Clone, Copy)]
pub struct FileReadArgs<'a> {
    pub files: &'a ChooseArgs,
    pub formats: &'a ReadFlags,
    pub records: &'a RecordReadArgs,
    pub tables: &'a [String],
    pub excluded_tables: &'a [String],
}

/// What the flags say about parsing, wherever the files come from.
struct Settings {
    flags: ReadFlags,
    own: RecordReadArgs,
    clock: Clock,
    threads: usize,
    types: Vec<(String, Type)>,
    columns: Vec<String>,
    /// For the entries of archives, and the files of a stream.
    globs: Globs,
    tables: TableChoice,
    part: PartChoice,
    ignores_table_logs: bool,
    /// The flags that only some formats honour. A directory's format is not known until it is listed.
    unclaimed: Given,
}

impl Settings {
    fn check_flags(&self, format: Format, is_in_archive: bool) -> Result<()> {
        let given = self.unclaimed.fork();
        self.flags.claim(format, &given);
        if is_in_archive {
            self.flags.claim_for_archive(&given);
        }
        given.finish(&format!("{format} files"))
    }
}

struct ByName(ReadFlags, PartChoice);

impl Parsing for ByName {
    fn is_archive(&self, name: &str) -> bool {
        self.0.compression_of(name).archive().is_some()
    }

    fn is_columnar(&self, name: &str) -> bool {
        self.0.format_of(name).is_ok_and(|format| format.is_typed)
    }

    fn narrowing(&self) -> Vec<Narrowing> {
        self.1.all().into()
    }
}

enum Origin {
    Stored(Box<Selection>),
    Stdin { is_file: bool },
    Stream { input: Box<Reader>, may_cancel: bool },
}

pub struct RecordSource {
    origin: Origin,
    locations: Vec<Location>,
    settings: Settings,
    resume: Option<Resume>,
}

impl RecordSource {
    pub fn stored(
        mut selection: Selection,
        locations: Vec<Location>,
        args: FileReadArgs<'_>,
        request: ReadRequest<'_>,
    ) -> Result<Self> {
        request.given.accept(&["parallel"]);
        selection.parse_with(ByName(args.formats.clone(), PartChoice::new(args)));
        Self::new(Origin::Stored(selection.into()), locations, args, request)
    }

    pub fn stdin(location: Location, args: FileReadArgs<'_>, request: ReadRequest<'_>) -> Result<Self> {
        match args.formats.compression_of("").archive() {
            Some(_) => request.given.accept(&["include", "exclude"]),
            None if args.formats.chosen_format().is_none() => {
                usage!("- has no name to tell its format; give --format")
            }
            None => {}
        }
        Self::new(Origin::Stdin { is_file: stdin_is_file()? }, vec![location], args, request)
    }

    pub fn stream(
        input: Reader,
        location: Location,
        args: FileReadArgs<'_>,
        request: ReadRequest<'_>,
    ) -> Result<Self> {
        if args.formats.chosen_format() == Some(Format::BINARY) {
            usage!("stream: parses files; to pass them on as they are, leave this cdm-read out");
        }
        request.given.accept(&["include", "exclude"]);
        let may_cancel = request.job.begin.max_errors != MaxErrors::Count(0);
        Self::new(Origin::Stream { input: input.into(), may_cancel }, vec![location], args, request)
    }

    fn new(
        origin: Origin,
        locations: Vec<Location>,
        args: FileReadArgs<'_>,
        request: ReadRequest<'_>,
    ) -> Result<Self> {
        let (given, clock) = (request.given, &request.job.clock);
        given.accept(&["type", "file-column", "as-table", "table", "exclude-table", "ignore-table-log"]);
        let expand =
            |texts: &[String]| texts.iter().map(|text| clock.expand(text, &[])).collect::<Result<Vec<_>>>();
        let as_table = expand(args.records.as_table.as_slice())?.pop();
        let settings = Settings {
            flags: args.formats.clone(),
            own: RecordReadArgs { as_table, ..args.records.clone() },
            clock: *clock,
            threads: (request.args.parallel)
                .map_or_else(cdm_stage::default_threads, |asked| asked.get().min(MOST_THREADS)),
            types: request.args.types.clone(),
            columns: request.args.columns.clone(),
            globs: Globs::new(&expand(&args.files.include)?, &expand(&args.files.exclude)?)?,
            tables: TableChoice::new(&expand(args.tables)?, &expand(args.excluded_tables)?)?,
            part: PartChoice::new(args),
            ignores_table_logs: args.files.ignore_table_log,
            unclaimed: given.fork(),
        };
        let by_name = |location: &Location| settings.flags.format_of(&location.path).ok();
        if let Some(format) = locations.first().and_then(by_name) {
            settings
                .check_flags(format, settings.flags.compression_of(&locations[0].path).archive().is_some())?;
        }
        Format::all().for_each(|format| settings.flags.claim(format, given));
        Ok(Self { origin, locations, settings, resume: None })
    }

    /// For stored files.
    pub fn resuming(self, resume: Option<Resume>) -> Self {
        Self { resume, ..self }
    }

    fn run(&mut self, out: &mut Emitter<'_>, only_describes: bool) -> Result<End> {
        let out = RefCell::new(out);
        let lines = Lines::default();
        let resuming = self.resume.clone().filter(|_| !only_describes).map(Resuming::new).transpose()?;
        let send = |item| match &resuming {
            Some(resuming) => resuming.pass(item, &mut out.borrow_mut()),
            None => lines.pass(item, &mut out.borrow_mut()),
        };
        let mut parser = Parser::new(&self.settings, naming::for_locations(&self.locations), &send);
        let mut end = End::default();
        match &mut self.origin {
            Origin::Stored(selection) => {
                let resuming = resuming.as_ref();
                let start_table =
                    || resuming.map_or(Ok(()), |resuming| resuming.start_table(&mut out.borrow_mut()));
                let course = stored::Course { lines: &lines, resuming, start_table: &start_table };
                selection.conclude(stored::read(selection, &mut parser, &course, only_describes))?
            }
            Origin::Stdin { .. } => {
                let input = Input::loose("stdin", "stdin");
                parser.read(&input, &parser.group_of(&input, None), Content::Stdin)?;
            }
            Origin::Stream { input, may_cancel } => {
                end = inbox::read(input, *may_cancel, &self.locations[0].path, &mut parser)?;
            }
        }
        parser.finish()?;
        resuming.as_ref().map_or(Ok(()), |resuming| resuming.finish(&mut out.borrow_mut()))?;
        Ok(end)
    }
}

/// Only a file has an end that says that its content is whole.
fn stdin_is_file() -> Result<bool> {
    if std::io::stdin().is_terminal() {
        cdm_stage::messages::note("reading from the terminal; end with Ctrl-D");
    }
    Ok(cdm_stage::stdin()?.0.metadata()?.is_file())
}

impl Source for RecordSource {
    fn subject(&self) -> String {
        match self.origin {
            Origin::Stored(_) => "files that are parsed".into(),
            _ => self.locations[0].to_string(),
        }
    }

    fn amend(&self, begin: &mut Begin) {
        if self.settings.flags.chosen_format() == Some(Format::REJECTS) {
            (begin.subset, begin.replay) = (true, replay::notes_for(&self.locations));
        }
        match &self.origin {
            Origin::Stored(selection) => selection.amend(begin),
            Origin::Stdin { is_file } => begin.unsealed |= !is_file,
            // The stage that reads the state does not know these flags, so the writer checks them.
            Origin::Stream { .. } => {
                if let Some(state) = &mut begin.state {
                    state.narrowing.extend_from_slice(self.settings.part.all());
                }
            }
        }
    }

    fn read(&mut self, out: &mut Emitter<'_>) -> Result<End> {
        self.run(out, false)
    }

    fn describe(&mut self, out: &mut Emitter<'_>) -> Result<()> {
        self.run(out, true).map(drop)
    }
}
