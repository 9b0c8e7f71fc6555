//! What the formats whose fields are bare text share: columns by name, guessed types and conversion.

mod build;
mod cells;
mod convert;
mod guess;
mod names;
mod numbers;
pub(crate) mod shares;

use std::collections::HashMap;
use std::sync::Once;

use cdm_base::{Flags, Result, usage};
use cdm_clock::Clock;
use cdm_stream::{Column, Delimited, Emitter, Feed, Form, MAX_COLUMNS, Reject, Table};

use crate::DecodeOptions;
use crate::dates::{self, DateFormats};
use crate::flags::{GuessFrom, Guessing, Notation, Thousands};
use crate::input::{Pass, TextInput, count_lines};
use crate::sampling::{Parser, Sample};
use crate::schema::declare;
use crate::shape::Totals;
use build::Builder;
pub(crate) use cells::{Cell, CellKind, Cells};
pub use convert::Conversion;
pub use guess::Guess;
pub(crate) use guess::type_of_text;
pub(crate) use names::Header;
use names::Names;
pub use names::{Repeats, distinct_names};
use numbers::Numbers;
pub(crate) use shares::{Progress, SHARE_BYTES, Share, ShareFormat};

/// Splits a file into rows of text.
pub(crate) trait RowFormat: Send {
    fn scan(&mut self, input: &mut TextInput, sink: &mut impl RowSink) -> Result<()>;
}

pub(crate) trait RowSink: Pass {
    /// Comes once, before a file's rows.
    fn header(&mut self, input: &TextInput, header: &Header) -> Result<()>;

    /// `cells` were split from `record`. Any that the header has and they lack are null.
    fn row(&mut self, line: u64, record: &str, cells: &Cells) -> Result<()>;

    /// One for each cell, if [`RowSink::line`] can take rows.
    fn forms(&self) -> Option<Vec<Form>> {
        None
    }

    /// Takes the line that starts `text` unsplit, if it can.
    fn line(&mut self, _line: u64, _text: &str, _format: &Delimited) -> Result<Option<Progress>> {
        Ok(None)
    }

    /// How many threads [`RowSink::shares`] would use.
    fn threads(&self) -> usize {
        1
    }

    /// Takes the rows of consecutive shares, in order, up to the first that is not read to its end.
    fn shares(&mut self, _format: &impl ShareFormat, _shares: &[Share]) -> Result<Progress> {
        Ok(Progress::default())
    }
}

/// How text becomes values.
#[derive(Debug)]
pub struct Spelling {
    guesses: bool,
    dates: DateFormats,
    numbers: Numbers,
}

impl Spelling {
    pub fn new(flags: &Flags, clock: &Clock) -> Result<Self> {
        let (Notation { date_format, decimal_comma }, Thousands { thousands }) = (flags.get()?, flags.get()?);
        if decimal_comma && thousands == Some(',') {
            usage!("a comma cannot be both --decimal-comma and --thousands");
        }
        let numbers = Numbers { decimal_comma: decimal_comma || thousands == Some('.'), thousands };
        let guesses = flags.get::<Guessing>()?.guess != Some(GuessFrom::Off);
        Ok(Self { guesses, dates: DateFormats::new(&date_format, clock)?, numbers })
    }

    /// Decides the table of the columns that were `found`, and how the cells of each become values.
    pub fn settle(
        &self,
        options: &DecodeOptions,
        found: &[(&str, &Guess)],
    ) -> Result<(Table, Vec<Conversion>)> {
        let column = |(name, guess): &(&str, &Guess)| Column {
            guessed: self.guesses,
            ..Column::new(*name, guess.kind(self))
        };
        let mut table = declare(options, Table::new("", found.iter().map(column).collect()))?;
        let named = self.dates.by_column(&table)?;
        let guesses: HashMap<&str, &Guess> = found.iter().copied().collect();
        let (mut conversions, mut advised) = (Vec::new(), Vec::new());
        for (column, named) in table.columns.iter_mut().zip(named) {
            if let Some(pattern) = named {
                if column.guessed || (!self.guesses && column.kind == cdm_stream::Type::TEXT) {
                    (column.kind, column.guessed) = (dates::type_of(pattern), false);
                } else if !convert::is_temporal(&column.kind) {
                    usage!("--date-format names {:?}, whose type is {}", column.name, column.kind);
                }
            }
            let guess = guesses.get(column.name.as_str()).copied().filter(|_| column.guessed);
            conversions.push(Conversion::new(column, named.or_else(|| guess?.pattern(self)), self));
            if let Some((finding, flags)) = guess.and_then(|guess| guess.advice(self))
                && !advised.contains(&flags)
            {
                advised.push(flags);
                (options.messages.warn)(format!(
                    "{}: column {:?} {finding}; see {flags}",
                    options.table, column.name
                ));
            }
        }
        Ok((table, conversions))
    }
}

pub(crate) struct Rows<F> {
    format: F,
    columns: Columns,
}

struct Columns {
    options: DecodeOptions,
    spelling: Spelling,
    names: Names,
    /// One for each name, until the table is settled.
    guesses: Vec<Guess>,
    /// One for each name, from then on.
    conversions: Vec<Conversion>,
    table: Table,
    difference_warning: Once,
    /// `None` if totals are records.
    totals: Option<Totals>,
    repeats: Repeats,
}

impl<F> Rows<F> {
    pub fn new(format: F, options: DecodeOptions, spelling: Spelling, refuses_totals: bool) -> Self {
        let names = Names::new(options.schema.iter().flat_map(Table::names));
        let guesses = vec![Guess::new(false); names.len()];
        let (table, difference_warning) = (Table::default(), Once::new());
        let columns = Columns {
            options,
            spelling,
            names,
            guesses,
            conversions: vec![],
            table,
            difference_warning,
            totals: refuses_totals.then(Totals::default),
            repeats: Repeats::default(),
        };
        Self { format, columns }
    }
}

impl<F: RowFormat> Parser for Rows<F> {
    fn observe(&mut self, input: &mut TextInput, sample: &mut Sample) -> Result<()> {
        let source = input.source;
        self.format
            .scan(input, &mut Observer { source, columns: &mut self.columns, places: Vec::new(), sample })
    }

    fn settle(&mut self) -> Result<Table> {
        let Columns { options, spelling, names, guesses, conversions, table, totals, repeats, .. } =
            &mut self.columns;
        let found: Vec<(&str, &Guess)> =
            names.iter().zip(&*guesses).filter(|(_, guess)| !guess.is_padding).collect();
        (*table, *conversions) = spelling.settle(options, &found)?;
        if let Some(totals) = totals {
            totals.check(table)?;
        }
        repeats.declare(table);
        *names = Names::new(table.names());
        Ok(table.clone())
    }

    fn emit(&mut self, input: &mut TextInput, out: &mut Emitter) -> Result<()> {
        self.format.scan(input, &mut Builder::new(&self.columns, input.source, out))
    }
}

struct Observer<'a> {
    source: &'a str,
    columns: &'a mut Columns,
    /// The column of each cell.
    places: Vec<usize>,
    sample: &'a mut Sample,
}

impl Pass for Observer<'_> {
    fn before_read(&mut self, feed: &mut dyn Feed) -> Result<()> {
        self.sample.before_read(feed)
    }

    fn reject(&mut self, reject: Reject) -> Result<()> {
        if let Some(totals) = &mut self.columns.totals {
            totals.pass_lines(1);
        }
        self.sample.reject(reject)
    }
}

impl RowSink for Observer<'_> {
    fn header(&mut self, input: &TextInput, header: &Header) -> Result<()> {
        let Columns { names, guesses, totals, repeats, .. } = &mut *self.columns;
        totals.iter_mut().for_each(Totals::next_file);
        repeats.extend(&header.repeats);
        for (index, place) in names.place(input, header)?.into_iter().enumerate() {
            self.places.push(place.unwrap_or_else(|| {
                guesses.push(Guess::new(index >= header.named));
                names.add(&header.names[index])
            }));
        }
        if names.len() > MAX_COLUMNS {
            return Err(input.error(format!("the table has more than the limit of {MAX_COLUMNS} columns")));
        }
        Ok(())
    }

    fn row(&mut self, line: u64, record: &str, cells: &Cells) -> Result<()> {
        let Columns { names, guesses, spelling, totals, .. } = &mut *self.columns;
        if let Some(totals) = totals {
            let texts =
                (0..self.places.len()).filter_map(|index| Some((index, cells.value(record, index)?.0)));
            let place = |index: usize| {
                let name = names.iter().nth(self.places[index]).unwrap_or_default();
                (name.to_string(), format!("{}: line {line}", self.source))
            };
            let words = texts.clone().filter(|(_, text)| !text.is_empty()).map(|(at, text)| (at, Some(text)));
            totals.see_words(line, words, |index| guesses[self.places[index]].is_typed(), place);
            totals.pass_lines(count_lines(record.as_bytes()));
            if totals.is_looking() {
                totals.see(texts, place);
            }
        }
        for (index, &place) in self.places.iter().enumerate() {
            if let Some((text, _)) = cells.value(record, index) {
                guesses[place].observe(text, spelling);
            }
        }
        self.sample.count(record.len())
    }
}
