//! Makes records of rows, once their table is settled.

use std::sync::Arc;

use cdm_base::Result;
use cdm_stream::{Delimited, Emitter, Feed, Form, Item, Raw, Reject, Row, json};

use super::convert::Conversion;
use super::{Cells, Columns, Header, Progress, RowSink, Share, ShareFormat, shares};
use crate::input::{Pass, TextInput};

pub(super) struct Builder<'a, 'e> {
    columns: &'a Columns,
    source: &'a str,
    places: Places,
    out: &'a mut Emitter<'e>,
}

/// Where the cells of one file go.
#[derive(Clone, Default)]
struct Places {
    /// For each column, its cell.
    cell_of: Vec<Option<usize>>,
    /// The name and place of each cell that is no column, and whether it is mere padding.
    extras: Vec<(String, usize, bool)>,
}

impl Places {
    #[inline]
    fn push_extras(&self, row: &mut Row, record: &str, cells: &Cells) {
        for (name, cell, is_padding) in &self.extras {
            match cells.value(record, *cell) {
                None | Some(("", _)) if *is_padding => {}
                None => row.extra(name, Raw::NULL),
                Some((text, _)) => row.extra(name, Raw::trusted(&json::quote(text))),
            }
        }
    }
}

impl<'a, 'e> Builder<'a, 'e> {
    pub fn new(columns: &'a Columns, source: &'a str, out: &'a mut Emitter<'e>) -> Self {
        Self { columns, source, places: Places::default(), out }
    }
}

impl Pass for Builder<'_, '_> {
    fn before_read(&mut self, feed: &mut dyn Feed) -> Result<()> {
        self.out.before_read(feed)
    }

    fn reject(&mut self, reject: Reject) -> Result<()> {
        self.out.reject(Reject { table: Some(self.columns.table.name.clone()), ..reject })
    }
}

impl Builder<'_, '_> {
    /// A row's text as a JSON object, so that a later stage can take single fields out of its reject.
    fn named_cells(&self, record: &str, cells: &Cells) -> String {
        let columns = self.columns.table.names().zip(&self.places.cell_of);
        let columns = columns.filter_map(|(name, cell)| Some((name, (*cell)?)));
        let extras = self.places.extras.iter().map(|(name, cell, _)| (name.as_str(), *cell));
        let member = |(name, cell)| {
            let value = cells.value(record, cell).map_or("null".into(), |(text, _)| json::quote(text));
            format!("{}:{value}", json::quote(name))
        };
        format!("{{{}}}", columns.chain(extras).map(member).collect::<Vec<_>>().join(","))
    }

    /// Gives a row's reject a record that can be mended and replayed, with its text where a value does not fit.
    fn with_record(&self, reject: Reject, record: &str, cells: &Cells) -> Result<Reject> {
        let (table, mut json) = (Arc::new(self.columns.table.clone()), String::new());
        let mut out = Emitter::new(|item| {
            if let Item::Records(batch) = item {
                json = batch.record(0).json().into();
            }
            Ok(())
        });
        out.table(table.clone())?;
        let mut row = out.row(0);
        for (cell, conversion) in self.places.cell_of.iter().zip(&self.columns.conversions) {
            match cell.map(|cell| cells.value(record, cell)) {
                None => row.missing(),
                Some(value) if conversion.push(&mut row, value).is_ok() => {}
                Some(Some((text, _))) => row.string(text),
                Some(None) => row.null(),
            }
        }
        self.places.push_extras(&mut row, record, cells);
        row.finish()?;
        out.flush()?;
        drop(out);
        Ok(if json.is_empty() { reject } else { reject.record(&table, &json) })
    }
}

impl RowSink for Builder<'_, '_> {
    fn header(&mut self, input: &TextInput, header: &Header) -> Result<()> {
        let Places { cell_of, extras } = &mut self.places;
        *cell_of = vec![None; self.columns.names.len()];
        for (index, place) in self.columns.names.place(input, header)?.into_iter().enumerate() {
            match place {
                Some(column) => cell_of[column] = Some(index),
                None => extras.push((header.names[index].clone(), index, index >= header.named)),
            }
        }
        let lacking = self.columns.names.iter().zip(&*cell_of).find(|(_, cell)| cell.is_none());
        let difference = match (extras.iter().find(|(_, _, is_padding)| !is_padding), lacking) {
            (None, None) => return Ok(()),
            // Over nothing but text, the names may be the first record of a file that has no header.
            _ if self.columns.table.columns.iter().all(|column| column.kind == cdm_stream::Type::TEXT) => {
                "has other columns than the first file; if the files have no header, give --no-header".into()
            }
            (Some((name, ..)), _) => {
                format!("has a column {name:?} that the first files lack; see --guess all")
            }
            (None, Some((name, _))) => format!("lacks the column {name:?}, which other files have"),
        };
        let warn = || (self.columns.options.messages.warn)(format!("{} {difference}", self.source));
        self.columns.difference_warning.call_once(warn);
        Ok(())
    }

    fn forms(&self) -> Option<Vec<Form>> {
        let is_in_order = self.places.cell_of.iter().enumerate().all(|(column, cell)| *cell == Some(column));
        let forms = self.columns.conversions.iter().map(Conversion::form);
        (is_in_order && self.places.extras.is_empty()).then(|| forms.collect())?
    }

    #[inline]
    fn line(&mut self, line: u64, text: &str, format: &Delimited) -> Result<Option<Progress>> {
        self.out.delimited(line, text, format)
    }

    fn row(&mut self, line: u64, record: &str, cells: &Cells) -> Result<()> {
        let mut row = self.out.row(line);
        for (column, (cell, conversion)) in
            self.places.cell_of.iter().zip(&self.columns.conversions).enumerate()
        {
            let Some(cell) = *cell else {
                row.missing();
                continue;
            };
            let value = cells.value(record, cell);
            if let Err(reason) = conversion.push(&mut row, value) {
                drop(row);
                let reject = Reject::new(reason).at(Some(self.source), line).raw(record.as_bytes());
                let reject = Reject { cells: Some(self.named_cells(record, cells)), ..reject };
                let reject = self.with_record(reject, record, cells)?;
                let name = &self.columns.table.columns[column].name;
                return self.reject(reject.field(name, value.map(|(text, _)| text)));
            }
        }
        self.places.push_extras(&mut row, record, cells);
        row.finish()
    }

    fn threads(&self) -> usize {
        self.columns.options.threads
    }

    fn shares(&mut self, format: &impl ShareFormat, shares: &[Share]) -> Result<Progress> {
        let (columns, source, places) = (self.columns, self.source, &self.places);
        shares::read(shares, columns.options.threads, self.out, |share, out| {
            format.scan_share(share, &mut Builder { columns, source, places: places.clone(), out })
        })
    }
}
