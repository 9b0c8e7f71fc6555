//! Notices the rows that only those above them show to be no records: subtotals, sums and counts under any
//! label, and the header of a second table.

use std::collections::BTreeMap;

use cdm_base::{Result, fail};
use cdm_stream::Table;

use super::Class;
use super::footer::{begins_total, is_total_label};

/// A report shows itself early, and other files should not pay for the search.
const MOST_CELLS: usize = 20_000;
/// Fewer numbers add up to the next by chance.
const LEAST_TERMS: u32 = 3;
const SUBTOTALS: [&str; 8] =
    ["subtotal", "sub total", "sub-total", "zwischensumme", "sous-total", "小计", "小計", "소계"];

/// These label a total only where its numbers are the sums, since they name records too.
const WHOLES: [&str; 9] = ["all", "overall", "combined", "alle", "tous", "todos", "全部", "总数", "全体"];
/// These label a trailer only where it has the number of rows.
const COUNTS: [&str; 12] = [
    "trailer",
    "trl",
    "footer",
    "end",
    "count",
    "rows",
    "records",
    "row count",
    "record count",
    "rowcount",
    "recordcount",
    "记录数",
];

enum Found {
    /// With the column of its label.
    Subtotal(String),
    Sums,
}

/// A row with a word in a column that has held numbers or dates.
struct Stray {
    column: String,
    place: String,
    /// Its line if it is a header, and `None` if it is a total.
    header: Option<u64>,
}

/// Of the numbers in one column.
#[derive(Default)]
struct Sum {
    total: f64,
    terms: u32,
    largest: f64,
    /// It has had a value like `1,234` or `$5`, so `total` may be off.
    is_unsure: bool,
}

#[derive(Default)]
pub struct Totals {
    cells: usize,
    /// The first column that has held something, and the last thing that it held.
    group: Option<(usize, String)>,
    sums: BTreeMap<usize, Sum>,
    /// The place of the last row, if it has only sums. Among the records, that may be chance.
    last_sums: Option<String>,
    found: Option<(Found, String)>,
    rows: u32,
    stray: Option<Stray>,
    /// The last line of the last row, and the fewest lines so far from one row to the next.
    last_line: Option<u64>,
    step: Option<u64>,
    /// Since the last gap there have been only rows of one cell, as a title is.
    is_after_gap: bool,
}

fn number(text: &str) -> Option<f64> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
        return None;
    }
    text.parse().ok().or_else(|| text.contains(',').then(|| text.replace(',', ".").parse().ok())?)
}

/// Whether it is the same number in every country.
fn is_plain(text: &str) -> bool {
    text.parse::<f64>().is_ok() && text.split_once('.').is_none_or(|(_, fraction)| fraction.len() != 3)
}

impl Totals {
    pub fn is_looking(&self) -> bool {
        self.found.is_none() && self.cells < MOST_CELLS
    }

    pub fn next_file(&mut self) {
        if let Some(place) = self.last_sums.take() {
            self.found.get_or_insert((Found::Sums, place));
        }
        (self.group, self.sums, self.rows, self.last_line, self.step, self.is_after_gap) = Default::default();
    }

    /// Takes every row whose types are guessed, before the guess does. A cell that is no text is `None`.
    /// `is_typed` says whether a column has held only numbers or dates, and `place` is as for [`Totals::see`].
    pub fn see_words<'a>(
        &mut self,
        line: u64,
        cells: impl Iterator<Item = (usize, Option<&'a str>)> + Clone,
        is_typed: impl Fn(usize) -> bool,
        place: impl FnOnce(usize) -> (String, String),
    ) {
        if self.stray.is_some() {
            return;
        }
        let step = self.last_line.map(|last| line.saturating_sub(last));
        self.is_after_gap |= step.zip(self.step).is_some_and(|(step, usual)| step > usual);
        (self.last_line, self.step) = (Some(line), self.step.into_iter().chain(step).min());
        let follows_gap = cells.clone().nth(1).is_some() && std::mem::take(&mut self.is_after_gap);
        let is_word = |text: Option<&str>| text.is_some_and(|text| Class::of(text) == Class::Word);
        let is_header = follows_gap && cells.clone().all(|(_, text)| is_word(text));
        let is_total = |text: Option<&str>| text.is_some_and(is_total_label);
        if let Some((at, text)) =
            cells.clone().find(|&(at, text)| (is_header || is_total(text)) && is_typed(at))
        {
            let (column, place) = place(at);
            self.stray = Some(Stray { column, place, header: (!is_total(text)).then_some(line) });
        }
    }

    /// For lines that are no gap: the further ones of the last row, and those of a reject.
    pub fn pass_lines(&mut self, more: u64) {
        self.last_line = self.last_line.map(|line| line + more);
    }

    /// Takes a row's cells with their columns. `place` gives a column's name, and the file and line.
    pub fn see<'a>(
        &mut self,
        cells: impl Iterator<Item = (usize, &'a str)>,
        place: impl FnOnce(usize) -> (String, String),
    ) {
        let filled: Vec<(usize, &str)> =
            cells.map(|(at, text)| (at, text.trim())).filter(|(_, text)| !text.is_empty()).collect();
        self.cells += filled.len() + 1;
        let Some(&(column, label)) = filled.first() else { return };
        self.last_sums = None;
        if self.is_subtotal(&filled) {
            let (name, place) = place(column);
            self.found = Some((Found::Subtotal(name), place));
        } else if self.is_looking() && (self.has_only_sums(&filled) || self.is_trailer(&filled)) {
            self.last_sums = Some(place(column).1);
        }
        self.rows += 1;
        if self.group.as_ref().is_none_or(|(first, _)| column <= *first) {
            self.group = Some((column, label.into()));
        }
        for &(at, text) in &filled {
            let sum = self.sums.entry(at).or_default();
            sum.is_unsure = sum.is_unsure || !is_plain(text);
            if let Some(number) = number(text) {
                (sum.total, sum.terms) = (sum.total + number, sum.terms + 1);
                sum.largest = sum.largest.max(number.abs());
            }
        }
    }

    /// Like `Subtotal,3`, or `North Total,,3` under rows of `North`. A record may be named `Total`,
    /// but leaves no gap, or has no sum of the rows above.
    fn is_subtotal(&self, filled: &[(usize, &str)]) -> bool {
        let ([(column, label), (next, _), ..], Some((_, group))) = (filled, &self.group) else {
            return false;
        };
        let without_group = label.strip_prefix(group.as_str()).or_else(|| label.strip_suffix(group.as_str()));
        let is_total = || {
            let word = without_group.unwrap_or(*label).trim();
            is_total_label(label) || is_total_label(word) || ["Ergebnis", "汇总", "集計"].contains(&word)
        };
        let is_labelled = SUBTOTALS.iter().any(|word| word.eq_ignore_ascii_case(label.trim_end_matches(':')))
            || *next > column + 1 && is_total();
        let may_be_a_name = || is_total_label(label) && !label.starts_with("Sub");
        is_labelled
            && filled[1..].iter().all(|(_, text)| Class::of(text) != Class::Word)
            && (!may_be_a_name() || filled[1..].iter().any(|&(at, text)| self.may_be_sum(at, text)))
    }

    fn may_be_sum(&self, at: usize, text: &str) -> bool {
        let Some((number, sum)) = number(text).zip(self.sums.get(&at)) else { return true };
        // A report rounds each term.
        let slack = if text.contains('.') { 0.05 } else { 0.5 } * f64::from(sum.terms);
        sum.is_unsure || !is_plain(text) || (number - sum.total).abs() <= slack
    }

    /// Whether it is the first word in a column of numbers.
    fn breaks_numbers(&self, (at, text): (usize, &str)) -> bool {
        self.rows >= LEAST_TERMS
            && self.sums.get(&at).is_some_and(|sum| sum.terms == self.rows)
            && Class::of(text) == Class::Word
    }

    /// Like `Records,3`. The count may include the header and itself.
    fn is_trailer(&self, filled: &[(usize, &str)]) -> bool {
        let [(_, label), values @ ..] = filled else { return false };
        let is_count = |&(at, text): &(usize, &str)| {
            // In a column that numbers its rows, the next number is no count.
            let goes_on =
                |count: u32| self.sums.get(&at).is_some_and(|sum| sum.largest + 1.0 == f64::from(count));
            text.parse()
                .is_ok_and(|count: u32| (self.rows..=self.rows + 2).contains(&count) && !goes_on(count))
        };
        self.rows > 1
            && COUNTS.iter().any(|word| word.eq_ignore_ascii_case(label.trim_end_matches(':')))
            && values.iter().any(is_count)
            && values.iter().all(|(_, text)| Class::of(text) != Class::Word)
    }

    fn has_only_sums(&self, filled: &[(usize, &str)]) -> bool {
        let first_word = filled[0].1.split([' ', ':']).next().unwrap_or_default();
        let has_label = begins_total(filled[0].1)
            || WHOLES.iter().any(|word| word.eq_ignore_ascii_case(first_word))
            || self.breaks_numbers(filled[0]);
        let (values, least_terms) = if has_label { (&filled[1..], 2) } else { (filled, LEAST_TERMS) };
        let is_sum = |&(at, text): &(usize, &str)| match (number(text), self.sums.get(&at)) {
            (Some(number), Some(sum)) => {
                sum.terms >= least_terms && (number - sum.total).abs() <= number.abs() * 1e-9
            }
            _ => false,
        };
        // Among zeros, a value that merely repeats another is the sum too.
        let is_new = |&(at, text): &(usize, &str)| {
            let found = number(text).zip(self.sums.get(&at));
            found.is_some_and(|(number, sum)| number.abs() > 1.0 && number.abs() != sum.largest)
        };
        (has_label || self.group.as_ref().is_some_and(|(first, _)| filled[0].0 > *first))
            && values.iter().all(is_sum)
            && values.iter().any(is_new)
    }

    /// Fails unless the user has said that such rows are records.
    pub fn check(&mut self, table: &Table) -> Result<()> {
        self.next_file();
        let is_guessed =
            |name: &str| table.columns.iter().any(|column| column.name == name && column.guessed);
        match self.stray.as_ref().filter(|stray| is_guessed(&stray.column)) {
            Some(Stray { place, header: Some(line), .. }) => fail!(
                "{place} looks like the header of a second table; give --skip-footer with the number of lines after \
                 the first table, --skip-rows {} to read the second, or --skip-footer 0 if it is a record",
                line.saturating_sub(1)
            ),
            Some(Stray { column, place, .. }) => fail!(
                "{place} looks like a total, and would turn column {column:?} into text; give --skip-footer if it ends \
                 the table, or a --type for the column, which makes it a reject or keeps it as a string"
            ),
            None => {}
        }
        match &self.found {
            Some((Found::Sums, place)) => fail!(
                "{place} looks like a total, since it has only the sums or the count of the rows above; give --skip-footer \
                 if it ends the table, or --skip-footer 0 if it is a record"
            ),
            Some((Found::Subtotal(name), place)) if is_guessed(name) => {
                fail!(
                    "{place} looks like a subtotal, and not like a record; give --type with column {name:?} as a \
                     string to read such rows, which cdm-filter can then leave out"
                )
            }
            _ => Ok(()),
        }
    }
}
