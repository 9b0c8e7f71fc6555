//! Tells the header and the records of a table from what people put around them: titles, units and totals.
//! Text files and spreadsheets share these rules.

mod footer;
mod heading;
mod totals;

pub use footer::{Footer, is_footer_line};
pub use heading::{OUTLINE_ROWS, Outline, check_header, find_header, value_columns};
pub use totals::Totals;

/// What other programs write for null. Only `--null` makes them that.
pub(crate) const NULL_WORDS: [&str; 9] = ["NULL", "null", "\\N", "NA", "N/A", "n/a", "#N/A", "None", "-"];

/// What a cell looks like, in any country's notation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Class {
    Blank,
    NullWord,
    Word,
    Year,
    Number,
    Moment,
    Truth,
}

impl Class {
    fn of(text: &str) -> Self {
        let text = text.trim();
        let digits = text.trim_start_matches(['-', '+', '(', '.', '$', '€', '£', '¥', ' ']);
        let is_part_of_value = |c: char| c.is_ascii_digit() || ".,:/-+ %)'TZeE€\u{a0}\u{202f}".contains(c);
        if text.is_empty() {
            Self::Blank
        } else if NULL_WORDS.contains(&text) {
            Self::NullWord
        } else if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            Self::Truth
        } else if !digits.starts_with(|c: char| c.is_ascii_digit()) || !digits.chars().all(is_part_of_value) {
            Self::Word
        } else if text.len() == 4 && text.parse().is_ok_and(|year: u32| (1900..2100).contains(&year)) {
            Self::Year
        } else if digits.contains(['/', ':', '-']) && !digits.contains(['e', 'E']) {
            Self::Moment
        } else {
            Self::Number
        }
    }

    fn is_value(self) -> bool {
        matches!(self, Self::Year | Self::Number | Self::Moment | Self::Truth)
    }
}
