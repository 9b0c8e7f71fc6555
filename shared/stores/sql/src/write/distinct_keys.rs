//! Shows that no row of a new table repeats a key. While that holds, the table can do without its key, or take
//! its rows in any order.
//!
//! From then on the server refuses duplicates as it would have from the start. So this only has to be sure of
//! the rows that it admits, and may give up at any time.

use std::collections::HashMap;

use cdm_stream::Type;
use xxhash_rust::xxh3::xxh3_64;

use crate::Destination;

/// They take 17 MB, and hold as many random keys, or 64 times as many serial numbers.
const MOST_BLOCKS: usize = 900_000;
/// An index takes an entry of this length, and may refuse a much longer one.
const LONGEST_KEY: usize = 1000;

pub struct DistinctKeys {
    /// The quoted name and the type of each column.
    parts: Vec<(String, Type)>,
    /// `None` once it has grown too large, or is forgotten.
    seen: Option<Numbers>,
    /// The last key, for as long as each has been greater than the one before.
    greatest: Option<Vec<u8>>,
    key: Vec<u8>,
}

/// A set, as blocks of 64 bits.
#[derive(Default)]
struct Numbers {
    blocks: HashMap<u64, u64>,
    /// The block in use, which is newer than its entry.
    place: u64,
    bits: u64,
}

impl Numbers {
    /// Whether it was not there.
    #[inline]
    fn insert(&mut self, number: u64) -> bool {
        let (place, bit) = (number / 64, 1 << (number % 64));
        if place != self.place {
            self.blocks.insert(self.place, self.bits);
            (self.place, self.bits) = (place, self.blocks.get(&place).copied().unwrap_or(0));
        }
        let is_new = self.bits & bit == 0;
        self.bits |= bit;
        is_new
    }
}

impl DistinctKeys {
    pub fn new(parts: Vec<(String, Type)>) -> Self {
        Self { parts, seen: Some(Numbers::default()), greatest: Some(Vec::new()), key: Vec::new() }
    }

    /// Frees the memory of a table that the stream has left. Keys that only rise are still admitted.
    pub fn forget(&mut self) {
        self.seen = None;
    }

    /// Whether the key is sure to take these lines of bulk text, after all the earlier ones.
    pub fn admits<'a>(&mut self, into: &Destination, mut lines: impl Iterator<Item = &'a str>) -> bool {
        let position =
            |(name, _): &(String, Type)| into.columns.iter().position(|(column, _)| column == name);
        let Some(positions) = self.parts.iter().map(position).collect::<Option<Vec<_>>>() else {
            return false;
        };
        lines.all(|line| self.spell(&positions, line).is_some() && self.is_new())
    }

    /// Puts a line's key in `key`, unless an equal one could be spelled otherwise.
    fn spell(&mut self, positions: &[usize], line: &str) -> Option<()> {
        self.key.clear();
        for (&position, (_, kind)) in positions.iter().zip(&self.parts) {
            let mut tabs = memchr::memchr_iter(b'\t', line.as_bytes());
            let start = if position == 0 { 0 } else { tabs.nth(position - 1)? + 1 };
            let value = &line[start..tabs.next().unwrap_or(line.len())];
            let has_form = |length, dashes: &[usize], is_digit: fn(u8) -> bool| {
                let fits = |(at, byte): (usize, u8)| {
                    if dashes.contains(&at) { byte == b'-' } else { is_digit(byte) }
                };
                value.len() == length && value.bytes().enumerate().all(fits)
            };
            let is_exact = match kind {
                Type::String(_) => value.bytes().all(|byte| byte != b'\\'),
                Type::Uuid => {
                    has_form(36, &[8, 13, 18, 23], |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
                }
                Type::Date => has_form(10, &[4, 7], |byte| byte.is_ascii_digit()),
                _ => {
                    self.key.extend((value.parse::<i64>().ok()? ^ i64::MIN).to_be_bytes());
                    continue;
                }
            };
            if !is_exact {
                return None;
            }
            self.key.extend(value.as_bytes());
            self.key.push(0);
        }
        (self.key.len() <= LONGEST_KEY).then_some(())
    }

    fn is_new(&mut self) -> bool {
        match &mut self.greatest {
            Some(greatest) if *greatest < self.key => greatest.clone_from(&self.key),
            greatest => *greatest = None,
        }
        self.seen.take_if(|seen| seen.blocks.len() > MOST_BLOCKS);
        let number = self.key[..].try_into().map_or_else(|_| xxh3_64(&self.key), u64::from_be_bytes);
        let is_unseen = self.seen.as_mut().is_some_and(|seen| seen.insert(number));
        is_unseen || self.greatest.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the lines, of columns `v` and `k`, come before the key is needed.
    fn admitted(kind: Type, lines: &[&str]) -> usize {
        let columns = vec![("v".into(), None), ("k".into(), None)];
        let into = Destination { table: "t".into(), columns, omits_required: false };
        let mut key = DistinctKeys::new(vec![("k".into(), kind)]);
        lines.iter().take_while(|line| key.admits(&into, [**line].into_iter())).count()
    }

    #[test]
    fn only_keys_that_are_sure_to_be_new_are_admitted() {
        assert_eq!(admitted(Type::Int64, &["a\t5", "a\t-5", "a\t900", "a\t4", "b\t05"]), 4);
        assert_eq!(admitted(Type::Decimal(None), &["a\t1", "a\t2.0"]), 1);
        assert_eq!(admitted(Type::TEXT, &["a\tb", "a\tB", "a\tb ", "a\t", "a\tB"]), 4);
        assert_eq!(admitted(Type::TEXT, &["a\tb", &format!("a\t{}", "c".repeat(2000))]), 1);
        assert_eq!(admitted(Type::Date, &["a\t2020-01-02", "a\t2020-1-2"]), 1);
    }

    #[test]
    fn what_is_forgotten_is_not_taken_for_new() {
        let into =
            Destination { table: "t".into(), columns: vec![("k".into(), None)], omits_required: false };
        let mut key = DistinctKeys::new(vec![("k".into(), Type::Int64)]);
        assert!(key.admits(&into, ["1", "5"].into_iter()));
        key.forget();
        assert!(key.admits(&into, ["6"].into_iter()));
        assert!(!key.admits(&into, ["5"].into_iter()));
    }
}
