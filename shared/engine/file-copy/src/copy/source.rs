//! `--format binary`: sends files as they are.
//!
//! Workers read ahead, each file into a channel of its own. Files begin in order, a small file is
//! sent in one piece, and only large ones interleave.

use std::collections::VecDeque;
use std::io::Read;
use std::time::Duration;

use cdm_base::workers::Pool;
use cdm_base::{Error, Result, fail};
use cdm_commit::resume::Resume;
use cdm_stream::{Begin, Chunk, Emitter, End, Eof, FileHead, Item};
use crossbeam_channel::{Receiver, Select, Sender, bounded};

use super::marks::{Mark, Remaining, Stops};
use crate::choose::block_size;
use crate::{Choice, Chosen, Files, Selection};
use cdm_source::{ReadRequest, Source};

/// A silence this long makes the output go out.
const FLUSH_AFTER: Duration = Duration::from_millis(20);
/// How many small files each worker may read ahead.
const AHEAD: usize = 4;
/// How many large files are sent at once by default. Each costs the writer a connection and its buffers.
const INTERLEAVED: usize = 4;

/// The next items of one file.
struct Piece {
    items: Vec<Item>,
    is_last: bool,
}

type Pieces = Receiver<Result<Piece>>;

struct Task {
    id: u64,
    file: Chosen,
    from: u64,
    pieces: Sender<Result<Piece>>,
}

pub struct BinarySource {
    selection: Selection,
    interleaved: usize,
    resume: Option<Resume>,
}

impl BinarySource {
    /// The caller claims `--format`.
    pub fn new(selection: Selection, request: ReadRequest<'_>) -> Self {
        request.given.accept(&["parallel"]);
        let interleaved = match (request.args.limit, request.args.parallel) {
            // The state line of a file that ended after the limit was reached would be cut off.
            (Some(_), _) => 1,
            (None, Some(_)) => selection.workers(),
            (None, None) => selection.workers().min(INTERLEAVED),
        };
        Self { selection, interleaved, resume: None }
    }

    /// One offset then says how far the copy has come, so large files go one at a time.
    pub fn resuming(self, resume: Option<Resume>) -> Self {
        Self { interleaved: if resume.is_some() { 1 } else { self.interleaved }, resume, ..self }
    }
}

impl Source for BinarySource {
    fn subject(&self) -> String {
        "files that are copied as they are".into()
    }

    fn amend(&self, begin: &mut Begin) {
        self.selection.amend(begin);
    }

    fn read(&mut self, out: &mut Emitter<'_>) -> Result<End> {
        self.selection.conclude(self.send_all(out))
    }
}

impl BinarySource {
    fn send_all(&self, out: &mut Emitter<'_>) -> Result<End> {
        let (files, workers) = (self.selection.files()?, self.selection.workers());
        let pool = Pool::new(workers, AHEAD * workers)?;
        let files = match &self.resume {
            Some(resume) => Listing::Remaining(Remaining::new(files, resume)?.into()),
            None => Listing::All(files.into()),
        };
        let mut stops = self.resume.clone().map(Stops::new);
        let mut queue = Queue { files, pool, next_id: 0, waiting: VecDeque::new() };
        let mut begun: Vec<Pieces> = Vec::new();
        loop {
            queue.fill(AHEAD * workers)?;
            let next =
                queue.waiting.front().map(|(pieces, _)| pieces).filter(|_| begun.len() < self.interleaved);
            let candidates: Vec<&Pieces> = begun.iter().chain(next).collect();
            if candidates.is_empty() {
                stops.map_or(Ok(()), |stops| stops.resume.finish(out))?;
                return Ok(End::default());
            }
            let (index, piece) = receive(&candidates, out)?;
            if index == begun.len()
                && let Some((pieces, mark)) = queue.waiting.pop_front()
            {
                begun.push(pieces);
                stops.as_mut().map_or(Ok(()), |stops| stops.before_file(mark, out))?;
            }
            if piece.is_last {
                begun.remove(index);
            }
            let reached = match piece.items.last() {
                Some(Item::Chunk(chunk)) => Some(chunk.offset + chunk.data.len() as u64),
                _ => None,
            };
            piece.items.into_iter().try_for_each(|item| out.send(item))?;
            if let Some((stops, offset)) = stops.as_mut().zip(reached) {
                stops.inside_file(offset, out)?;
            }
        }
    }
}

enum Listing {
    All(Box<Files>),
    Remaining(Box<Remaining>),
}

impl Listing {
    fn next_file(&mut self) -> Result<Option<(Choice, Option<Mark>)>> {
        match self {
            Self::All(files) => Ok(files.next().transpose()?.map(|choice| (choice, None))),
            Self::Remaining(files) => files.next_file(),
        }
    }
}

/// The files that have not begun yet.
struct Queue {
    files: Listing,
    pool: Pool,
    next_id: u64,
    waiting: VecDeque<(Pieces, Option<Mark>)>,
}

impl Queue {
    fn fill(&mut self, length: usize) -> Result<()> {
        while self.waiting.len() < length
            && let Some((choice, mark)) = self.files.next_file()?
        {
            let (pieces, receiver) = bounded(1);
            self.waiting.push_back((receiver, mark));
            self.next_id += 1;
            match choice {
                Choice::Reject(reject) => {
                    _ = pieces.send(Ok(Piece { items: vec![Item::Reject(reject)], is_last: true }))
                }
                Choice::State(state) => {
                    _ = pieces.send(Ok(Piece { items: vec![Item::State(*state)], is_last: true }))
                }
                Choice::File(file) => {
                    let task =
                        Task { id: self.next_id, file, from: mark.map_or(0, |mark| mark.from()), pieces };
                    self.pool.run(|| task.run());
                }
            }
        }
        Ok(())
    }
}

fn receive(candidates: &[&Pieces], out: &mut Emitter<'_>) -> Result<(usize, Piece)> {
    let mut select = Select::new();
    for pieces in candidates {
        select.recv(pieces);
    }
    loop {
        let Ok(ready) = select.select_timeout(FLUSH_AFTER) else {
            out.send(Item::Pause)?;
            continue;
        };
        let index = ready.index();
        return match ready.recv(candidates[index]) {
            Ok(piece) => Ok((index, piece?)),
            Err(_) => fail!("a reader stopped in the middle of a file"),
        };
    }
}

impl Task {
    fn run(self) {
        let mut has_begun = false;
        if let Err(error) = self.send_content(&mut has_begun) {
            let reject = self.file.reject(has_begun.then_some(self.id), error);
            _ = self.pieces.send(
                reject.map(|reject| Piece { items: vec![Item::Reject(Box::new(reject))], is_last: true }),
            );
        }
    }

    fn send_content(&self, has_begun: &mut bool) -> Result<()> {
        let Self { id, ref file, from, .. } = *self;
        if from > 0 {
            file.verify()?;
        }
        let fresh = file.settle_for_copy()?;
        let mut reader = file.open_at(from)?;
        let mtime = file.mtime().and_then(super::rfc3339);
        let mut items = vec![Item::File(FileHead {
            id,
            path: file.name().into(),
            size: file.size(),
            from,
            mtime,
            changed: file.changed().and_then(super::rfc3339),
            fresh,
            mode: file.mode(),
            tracked: file.is_tracked(),
            headers: Box::new(reader.headers().clone()),
            ..FileHead::default()
        })];
        let mut offset = from;
        loop {
            let mut data = vec![0; block_size(file.size())];
            let length = fill(&mut reader, &mut data)?;
            let is_last = length < data.len();
            data.truncate(length);
            if length > 0 {
                items.push(Item::Chunk(Chunk { id, offset, data, ..Chunk::default() }));
            }
            offset += length as u64;
            if is_last {
                items.push(Item::Eof(Eof {
                    id,
                    size: offset,
                    md5: reader.md5().map(Into::into),
                    ..Eof::default()
                }));
                items.extend(
                    file.state(None)?.map(|state| Item::State(cdm_stream::State { id: Some(id), ..state })),
                );
            }
            let piece = Piece { items: std::mem::take(&mut items), is_last };
            self.pieces.send(Ok(piece)).map_err(|_| Error::failed("the job has ended"))?;
            *has_begun = true;
            if is_last {
                return Ok(());
            }
        }
    }
}

/// Reads until the buffer is full or the file ends.
fn fill(reader: &mut impl Read, buffer: &mut [u8]) -> Result<usize> {
    let mut length = 0;
    while length < buffer.len() {
        match reader.read(&mut buffer[length..])? {
            0 => break,
            more => length += more,
        }
    }
    Ok(length)
}
