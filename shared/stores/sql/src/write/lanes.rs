//! Fills new tables side by side. Each is built under a scratch name, so any connection may commit its rows.

use cdm_base::Result;
use cdm_stage::messages;

use super::ServerSink;
use super::chunk::Chunk;
use super::distinct_keys::DistinctKeys;
use super::pool::Via;
use crate::Writer;

/// Fewer bytes than this are not worth another connection.
const LEAST_BYTES: usize = 256 << 10;

/// Which connections a new table's chunks may take.
pub enum Route {
    /// Any, for as long as no key repeats, since the table is then the same in whatever order they arrive.
    Any(DistinctKeys),
    /// One, which keeps the order of the rows. It is chosen with the first chunk.
    One(Option<Via>),
}

/// The connections that take chunks in turn.
#[derive(Default)]
pub struct Lanes {
    /// `None` until the server has been asked.
    pub count: Option<usize>,
    pub last: usize,
}

impl<W: Writer> ServerSink<W> {
    /// The connection for a chunk of the new table at `index`.
    pub(super) fn lane(&mut self, index: usize, chunk: &Chunk) -> Result<Via> {
        match &mut self.loads[index].route {
            Route::One(Some(via)) => return Ok(*via),
            Route::One(None) => {}
            Route::Any(key) => {
                if chunk.is_admitted(key) {
                    return self.next_lane(chunk);
                }
                // Of two rows with one key, the later must be the one that is refused.
                self.pool.wait()?;
            }
        }
        let via = self.next_lane(chunk)?;
        self.loads[index].route = Route::One(Some(via));
        Ok(via)
    }

    fn next_lane(&mut self, chunk: &Chunk) -> Result<Via> {
        if chunk.bytes < LEAST_BYTES {
            return Ok(Via::Autocommit);
        }
        self.lanes.last = (self.lanes.last + 1) % self.lane_count()?;
        self.open_lane()?;
        Ok(Via::Lane(self.lanes.last))
    }

    pub(super) fn lane_count(&mut self) -> Result<usize> {
        let count = match self.lanes.count.or(self.options.parallel) {
            Some(count) => count.max(1),
            None => self.pool.get(Self::CATALOG)?.lanes(),
        };
        Ok(*self.lanes.count.insert(count))
    }

    /// Opens the lane that was chosen last. If the server has no room for it, those before it have to do.
    pub(super) fn open_lane(&mut self) -> Result<bool> {
        let Err(error) = self.pool.open_up_to(Via::Lane(self.lanes.last)) else { return Ok(true) };
        cdm_base::interrupt::check()?;
        messages::verbose(format_args!("going on without a further connection: {error}"));
        self.lanes = Lanes { count: Some(self.lanes.last.max(1)), last: 0 };
        Ok(false)
    }
}
