//! A connection that sends one chunk in the background while the next is being made.

use std::thread::JoinHandle;

use cdm_base::{Error, Kind, Result};
use cdm_rows::Rejects;
use cdm_stream::Reject;
use crossbeam_channel::Receiver;

use super::chunk::Chunk;
use super::isolate::Undo;
use crate::Writer;

pub struct Worker<W> {
    undo_by: Undo,
    idle: Option<W>,
    busy: Option<Sending<W>>,
}

struct Sending<W> {
    refused: Receiver<Reject>,
    thread: JoinHandle<Result<W>>,
}

impl<W: Writer> Worker<W> {
    pub fn new(connection: W, undo_by: Undo) -> Self {
        Self { undo_by, idle: Some(connection), busy: None }
    }

    /// Waits for the chunk under way. After an error the connection is closed, and so rolled back.
    pub fn settle(&mut self, rejects: &mut Rejects<'_>) -> Result<&mut W> {
        if let Some(Sending { refused, thread }) = self.busy.take() {
            // Dropping the receiver stops the search at the next row that is refused.
            let reported = refused.into_iter().try_for_each(rejects);
            let sent = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            reported?;
            self.idle = Some(sent?);
        }
        self.idle.as_mut().ok_or_else(|| Error::failed("the connection has failed"))
    }

    pub fn send(&mut self, chunk: Chunk, rejects: &mut Rejects<'_>) -> Result<()> {
        let undo_by = self.undo_by;
        self.start(rejects, move |connection, report| chunk.send(connection, undo_by, report))
    }

    pub fn is_busy(&self) -> bool {
        self.busy.as_ref().is_some_and(|sending| !sending.thread.is_finished())
    }

    /// Begins `work` once the work before it is done.
    pub fn start(
        &mut self,
        rejects: &mut Rejects<'_>,
        work: impl FnOnce(&mut W, &mut Rejects<'_>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.settle(rejects)?;
        let (sender, refused) = crossbeam_channel::bounded(1024);
        self.busy = self.idle.take().map(|mut connection| {
            let thread = std::thread::spawn(move || {
                let mut report =
                    |reject| sender.send(reject).map_err(|_| Error::new(Kind::Stopped, "the write is over"));
                work(&mut connection, &mut report).map(|()| connection)
            });
            Sending { refused, thread }
        });
        Ok(())
    }

    /// The connection, if it is still in working order.
    pub fn close(mut self) -> Option<W> {
        self.settle(&mut |_| Err(Error::new(Kind::Stopped, "the write is over"))).ok()?;
        self.idle
    }
}
