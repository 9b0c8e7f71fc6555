//! The columns of a sheet, and its rows as records of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use cdm_base::{Error, Result};
use cdm_format_api::DecodeOptions;
use cdm_stream::{Emitter, Reject, Table, Type, Value, json};
use cdm_text::shape::{self, Footer, OUTLINE_ROWS, Outline, Totals};
use cdm_text::{Conversion, Guess, distinct_names};

use crate::cell::Cell;
use crate::read::SheetOptions;
use crate::rows::{Row, Rows};

/// How many of the last rows are looked at for a total.
const FOOTER_ROWS: usize = 8;

pub struct Columns {
    pub table: Table,
    /// For each column, its place in the sheet and how its cells become values.
    sources: Vec<(Option<usize>, Conversion)>,
    /// The numbers of the row before the first record, and of the last record.
    above: u64,
    last: u64,
    header: Option<Vec<(usize, Cell)>>,
}

impl Columns {
    pub fn survey(
        mut rows: Rows<'_>,
        options: &SheetOptions,
        decoding: &DecodeOptions,
        place: &str,
    ) -> Result<Self> {
        let mut above = options.skip_rows.unwrap_or(0);
        let mut next = || -> Result<Option<Row>> {
            loop {
                match rows.next()? {
                    Some(row) if row.number <= options.skip_rows.unwrap_or(0) || row.looks_empty() => {}
                    other => return Ok(other),
                }
            }
        };
        let mut waiting = VecDeque::new();
        while waiting.len() < OUTLINE_ROWS
            && let Some(row) = next()?
        {
            waiting.push_back(row);
        }
        let used: BTreeSet<usize> =
            waiting.iter().flat_map(|row| row.cells.iter().map(|(at, _)| *at)).collect();
        let used: Vec<usize> = used.into_iter().collect();
        let mut outlines = outline(&waiting, &used);
        let checks_header = options.has_header && options.header_rows.is_none() && !decoding.is_own;
        if checks_header && options.skip_rows.is_none() {
            let title = shape::find_header(&outlines).map_err(Error::failed)?;
            if title > 0 {
                (decoding.messages.note)(format!("{place}: passed over a title above the header"));
            }
            waiting.drain(..title);
            outlines.drain(..title);
        }
        if checks_header {
            shape::check_header(&outlines).map_err(Error::failed)?;
        }
        let mut header = None;
        for _ in 0..if options.has_header { options.header_rows.unwrap_or(1) } else { 0 } {
            let Some(row) = waiting.pop_front() else { break };
            above = row.number;
            header.get_or_insert(row.cells);
        }
        let mut body =
            Body { options, found: BTreeMap::new(), totals: Totals::default(), last: VecDeque::new() };
        for (at, cell) in header.iter().flatten() {
            body.found.insert(*at, (cell.text(), Guess::new(false)));
        }
        let header = header.filter(|cells| cells.len() > 1 && !decoding.is_own);
        // A row is a record once the sheet goes on for as many rows as the footer has.
        let (mut held, mut end) = (VecDeque::<Row>::new(), above);
        while let Some(row) = waiting.pop_front().map_or_else(&mut next, |row| Ok(Some(row)))? {
            end = row.number;
            held.push_back(row);
            while let Some(row) =
                held.pop_front_if(|row| end - row.number >= options.skip_footer.unwrap_or(0))
            {
                if header.as_ref() != Some(&row.cells) {
                    body.observe(row);
                }
            }
        }
        let refuses_totals = options.skip_footer != Some(0) && !decoding.is_own;
        let places: Vec<usize> = body.found.keys().copied().collect();
        if refuses_totals {
            let first = used.iter().position(|at| Some(at) == places.first());
            let has_values = shape::value_columns(outlines.get(1..).unwrap_or_default());
            let mut footer = Footer::new(first.and_then(|first| has_values.get(first)) == Some(&true));
            for row in &body.last {
                footer.see(row.number, row.texts(&places).iter().map(String::as_str));
            }
            footer.check(end).map_err(Error::failed)?;
        }
        let (names, repeats) =
            distinct_names(&body.found.values().map(|(name, _)| name.as_str()).collect::<Vec<_>>());
        let found: Vec<(&str, &Guess)> =
            names.iter().map(String::as_str).zip(body.found.values().map(|(_, guess)| guess)).collect();
        let (mut table, conversions) = options.spelling.settle(decoding, &found)?;
        repeats.declare(&mut table);
        if refuses_totals {
            body.totals.check(&table)?;
        }
        let place_of: HashMap<&str, usize> = names.iter().map(String::as_str).zip(places).collect();
        let sources = table.names().map(|name| place_of.get(name).copied()).zip(conversions).collect();
        let last = end.saturating_sub(options.skip_footer.unwrap_or(0));
        Ok(Self { table, sources, above, last, header })
    }

    pub fn send_all(
        &self,
        mut rows: Rows<'_>,
        keeps_empty: bool,
        source: &str,
        sheet: &str,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let mut previous = self.above;
        while let Some(row) = rows.next()? {
            if row.number <= self.above || row.number > self.last || row.looks_empty() {
                continue;
            }
            if keeps_empty {
                for number in previous + 1..row.number {
                    self.send(&Row { number, cells: Vec::new() }, source, sheet, out)?;
                }
            }
            previous = row.number;
            if self.header.as_ref() != Some(&row.cells) {
                self.send(&row, source, sheet, out)?;
            }
        }
        Ok(())
    }

    fn send(&self, row: &Row, source: &str, sheet: &str, out: &mut Emitter<'_>) -> Result<()> {
        let mut record = out.row(row.number);
        for ((place, conversion), column) in self.sources.iter().zip(&self.table.columns) {
            let cell = place.and_then(|place| cell_at(row, place));
            let pushed = match cell {
                None | Some(Cell::Value(Value::Null)) => conversion.push(&mut record, None),
                // A formula gives empty text for "no value".
                Some(Cell::Value(Value::Text(text)))
                    if text.is_empty() && !matches!(column.kind, Type::String(_)) =>
                {
                    conversion.push(&mut record, None)
                }
                Some(Cell::Value(Value::Text(text))) => conversion.push(&mut record, Some((text, false))),
                Some(Cell::Value(value)) => conversion.push_typed(&mut record, value, &column.kind),
                Some(Cell::Flawed(_, reason)) => Err(reason.to_string()),
            };
            if let Err(reason) = pushed {
                drop(record);
                let (shown, text) = (cell.map(Cell::text), self.spell(row));
                let reject =
                    Reject::new(reason).at(Some(source), row.number).field(&column.name, shown.as_deref());
                let reject = reject.detail(format!("sheet {sheet:?}")).raw(text.as_bytes());
                return out.reject(Reject { cells: Some(text), ..reject });
            }
        }
        record.finish()
    }

    /// A row as an object of texts, for its reject.
    fn spell(&self, row: &Row) -> String {
        let field = |((place, _), name): (&(Option<usize>, Conversion), &str)| {
            Some(format!("{}:{}", json::quote(name), json::quote(&cell_at(row, (*place)?)?.text())))
        };
        format!(
            "{{{}}}",
            self.sources.iter().zip(self.table.names()).filter_map(field).collect::<Vec<_>>().join(",")
        )
    }
}

fn cell_at(row: &Row, place: usize) -> Option<&Cell> {
    Some(&row.cells[row.cells.binary_search_by_key(&place, |(at, _)| *at).ok()?].1)
}

fn outline(rows: &VecDeque<Row>, places: &[usize]) -> Vec<Outline> {
    let follows_gap = |at: usize| at > 0 && rows[at].number > rows[at - 1].number + 1;
    (0..rows.len())
        .map(|at| Outline::new(rows[at].number, follows_gap(at), rows[at].texts(places).into_iter()))
        .collect()
}

/// What the records show.
struct Body<'a> {
    options: &'a SheetOptions,
    /// By their place in the sheet. Places with neither a name nor a value are left out.
    found: BTreeMap<usize, (String, Guess)>,
    totals: Totals,
    last: VecDeque<Row>,
}

impl Body<'_> {
    fn observe(&mut self, row: Row) {
        let place = |at: usize| {
            let name = self.found.get(&at).map(|(name, _)| name.clone());
            (name.unwrap_or_default(), format!("line {}", row.number))
        };
        let words = row.cells.iter().filter_map(|(at, cell)| match cell {
            Cell::Value(Value::Null) => None,
            Cell::Value(Value::Text(text)) => (!text.is_empty()).then_some((*at, Some(&**text))),
            _ => Some((*at, None)),
        });
        let is_typed = |at: usize| self.found.get(&at).is_some_and(|(_, guess)| guess.is_typed());
        self.totals.see_words(row.number, words, is_typed, place);
        if self.totals.is_looking() {
            let texts: Vec<(usize, String)> = row.cells.iter().map(|(at, cell)| (*at, cell.text())).collect();
            self.totals.see(texts.iter().map(|(at, text)| (*at, text.as_str())), place);
        }
        for (at, cell) in &row.cells {
            let (_, guess) = self.found.entry(*at).or_insert_with(|| (String::new(), Guess::new(false)));
            match (cell, cell.kind()) {
                (Cell::Value(Value::Text(text)), _) if text.is_empty() => {}
                (Cell::Value(Value::Text(text)), _) => {
                    guess.observe_text_cell(text, &self.options.spelling);
                }
                (_, Some(kind)) => guess.observe_typed_cell(kind, &self.options.spelling),
                (_, None) => {}
            }
        }
        if self.last.len() == FOOTER_ROWS {
            self.last.pop_front();
        }
        self.last.push_back(row);
    }
}
