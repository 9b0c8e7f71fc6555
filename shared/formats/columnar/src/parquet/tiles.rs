//! Spells a few rows of a wide table column by column.
//!
//! Thousands of arrays do not stay in the processor's cache, so going row by row would miss it for every value.

use std::ops::Range;

use super::cells::Printer;
use crate::spell::Spelled;

pub(super) const ROWS: usize = 16;
pub(super) const FEWEST_COLUMNS: usize = 1000;
const MOST_BYTES: usize = 16 << 20;

pub(super) struct Tile {
    text: String,
    /// Where each value starts, and the last one ends.
    starts: Vec<u32>,
    rows: Range<usize>,
}

impl Tile {
    /// `None` if the table is narrow, or the rows are large or have a flaw.
    pub fn new(printers: &[Printer<'_>], rows: Range<usize>) -> Option<Self> {
        if printers.len() < FEWEST_COLUMNS {
            return None;
        }
        let (mut spelled, mut starts) =
            (Spelled::new(MOST_BYTES), Vec::with_capacity(printers.len() * rows.len() + 1));
        starts.push(0);
        for print in printers {
            for at in rows.clone() {
                print(at, &mut spelled);
                if spelled.is_over() || spelled.flaw.is_some() {
                    return None;
                }
                starts.push(spelled.text.len() as u32);
            }
        }
        Some(Self { text: spelled.text, starts, rows })
    }

    #[inline]
    pub fn value(&self, column: usize, row: usize) -> &str {
        let at = column * self.rows.len() + row - self.rows.start;
        &self.text[self.starts[at] as usize..self.starts[at + 1] as usize]
    }
}
