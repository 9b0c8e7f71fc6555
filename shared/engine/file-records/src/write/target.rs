//! A file target, which learns from the stream's first item whether it gets records or files.

use cdm_base::{Given, Result, usage};
use cdm_formats::Format;
use cdm_links::Location;
use cdm_stream::{Begin, Item};

use super::RecordSink;
use super::stdout_file::StdoutFile;
use crate::FileWriteArgs;
use cdm_commit::guards;
use cdm_commit::{Changes, Deletes, Delivery, Downstream, Effects, Prepared, Sink, WriteArgs, WriteRequest};
use cdm_file_copy::{CopySink, Uploader};

type Planned = Result<Box<dyn Sink>>;

pub struct FileTarget {
    /// Until the choice, whichever of the two could be planned.
    sink: Box<dyn Sink>,
    undecided: Option<Undecided>,
}

struct Undecided {
    /// Whether `sink` is the one for files.
    copies: bool,
    other: Planned,
    begin: Begin,
    args: WriteArgs,
}

impl FileTarget {
    /// Plans for both, and fails now if the flags suit neither.
    pub fn new(destination: &str, args: &FileWriteArgs, request: WriteRequest<'_>) -> Result<Self> {
        let plan = |noun: &str, make: &dyn Fn(WriteRequest<'_>) -> Planned| {
            let given = request.given.fork();
            let sink = make(WriteRequest { given: &given, ..request })?;
            given.finish(&format!("{noun} written to {}", sink.target())).map(|()| sink)
        };
        let records = plan("records", &|request| {
            Ok(cdm_commit::Journal::wrap(Box::new(RecordSink::new(destination, args, request)?), request))
        });
        let files = plan("files", &|request| copy(destination, args, request));
        request.given.accept_all();
        let (sink, other, copies) = match (files, records) {
            (Ok(files), records) => (files, records, true),
            (files, Ok(records)) => (records, files, false),
            (Err(error), Err(_)) if is_for_copies(args, request.given) => return Err(error),
            (Err(_), Err(error)) => return Err(error),
        };
        let (begin, args) = (request.job.begin.clone(), request.args.clone());
        Ok(Self { sink, undecided: Some(Undecided { copies, other, begin, args }) })
    }

    /// `None` keeps what was planned first: a stream with no items changes nothing that it need not.
    fn decide(&mut self, has_files: Option<bool>) -> Result<()> {
        let Some(Undecided { copies, other, begin, args }) = self.undecided.take() else { return Ok(()) };
        if has_files.is_some_and(|has_files| has_files != copies) {
            self.sink = other?;
        }
        guards::before_writing(&*self.sink, &begin, &args)
    }
}

fn is_for_copies(args: &FileWriteArgs, given: &Given) -> bool {
    given.has("compare") || args.formats.chosen_format() == Some(Format::BINARY)
}

fn copy(destination: &str, args: &FileWriteArgs, request: WriteRequest<'_>) -> Planned {
    if args.formats.chosen_format() == Some(Format::BINARY) {
        request.given.accept(&["format"]);
    }
    let location = Location::parse(&request.job.clock.expand_name(destination, &[])?)?;
    if location.is_stream() {
        usage!("stream: makes files of records, and the stream has files already");
    } else if location.is_stdio() {
        return Ok(Box::new(StdoutFile::new(request.args.dry_run)));
    }
    let uploader = Uploader::open(&location, &args.uploader, request)?;
    Ok(Box::new(CopySink::new(uploader, &args.copy, args.records.replace_scope, request)?))
}

impl Sink for FileTarget {
    fn target(&self) -> String {
        self.sink.target()
    }

    fn delivery(&self) -> Delivery {
        self.sink.delivery()
    }

    fn changes(&self) -> Changes {
        Changes::Logged
    }

    fn effects(&self) -> Effects {
        let effects = self.sink.effects();
        if self.undecided.is_some() { Effects { deletes: Deletes::Nothing, ..effects } } else { effects }
    }

    fn write(&mut self, item: Item, out: &mut Downstream<'_>) -> Result<()> {
        match item {
            Item::Schema(_) | Item::Upcoming(_) | Item::Table(_) => self.decide(Some(false))?,
            Item::File(_) => self.decide(Some(true))?,
            Item::Records(_)
            | Item::Chunk(_)
            | Item::Eof(_)
            | Item::Reject(_)
            | Item::State(_)
            | Item::Change(_)
            | Item::Checkpoint(_)
            | Item::Unknown(_)
            | Item::Pause => {}
        }
        self.sink.write(item, out)
    }

    fn checkpoint(
        &mut self,
        checkpoint: &cdm_stream::Checkpoint,
        out: &mut Downstream<'_>,
    ) -> Result<Prepared> {
        self.sink.checkpoint(checkpoint, out)
    }

    fn prepare(&mut self, out: &mut Downstream<'_>) -> Result<Prepared> {
        self.decide(None)?;
        self.sink.prepare(out)
    }

    fn commit(&mut self) -> Result<()> {
        self.sink.commit()
    }

    fn plan(&mut self) -> Result<String> {
        self.sink.plan()
    }

    fn abort(&mut self) -> Option<String> {
        self.sink.abort()
    }
}
