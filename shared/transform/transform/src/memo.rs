//! Remembers a conversion's results within a batch, since many columns have few distinct values.

use foldhash::HashMap;

/// A column that has more is not worth the look-ups.
const MOST_VALUES: usize = 32;
const LONGEST_VALUE: usize = 64;

#[derive(Debug, Clone, Default)]
pub(crate) struct Memo {
    results: HashMap<Box<str>, Box<str>>,
    has_given_up: bool,
}

impl Memo {
    #[inline]
    pub fn get(&self, value: &str) -> Option<&str> {
        if self.has_given_up { None } else { self.results.get(value).map(|result| &**result) }
    }

    #[inline]
    pub fn note(&mut self, value: &str, result: &str) {
        self.has_given_up |=
            self.results.len() == MOST_VALUES || value.len().max(result.len()) > LONGEST_VALUE;
        if !self.has_given_up {
            self.results.insert(value.into(), result.into());
        }
    }
}
