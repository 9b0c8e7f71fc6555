//! Compares a column with a constant straight from its JSON, for the values where that is safe.

use std::cmp::Ordering;

use cdm_stream::simd::{BLOCK, Block, Simd};
use cdm_stream::{Batch, number};

use crate::Fields;
use crate::compare::Comparison;
use crate::decimal::Small;

/// Two numbers of at most this many characters are in the same order as decimals and as doubles.
pub const SHORT_NUMBER: usize = 15;

#[derive(Debug)]
pub enum Shortcut {
    Number(usize, Small),
    /// The constant as a JSON string without escapes.
    SameText(usize, String),
}

impl Shortcut {
    #[inline(never)]
    pub fn test(&self, comparison: Comparison, fields: &dyn Fields) -> Option<bool> {
        match self {
            Self::Number(column, constant) => {
                let json = Some(fields.column(*column)?.json()).filter(|json| json.len() <= SHORT_NUMBER)?;
                Some(comparison.accepts(Small::parse(json)?.compare(*constant)))
            }
            Self::SameText(column, constant) => {
                let json = fields.column(*column)?.json();
                let is_same = json == constant;
                let is_sure = is_same || (json.starts_with('"') && !json.as_bytes().contains(&b'\\'));
                is_sure.then_some(is_same == (comparison == Comparison::Equal))
            }
        }
    }

    /// The same for each record's short value, with no branch that depends on the answer.
    pub fn test_each(&self, comparison: Comparison, batch: &Batch) -> Vec<Option<bool>> {
        match self {
            Self::Number(column, constant) => {
                let answers = [Ordering::Less, Ordering::Equal, Ordering::Greater]
                    .map(|order| comparison.accepts(order));
                each_block(
                    batch,
                    *column,
                    #[inline(always)]
                    |simd, block, length| {
                        let order = short_number(simd, block, length)?.compare(*constant);
                        Some(answers[(order as i8 + 1) as usize])
                    },
                )
            }
            Self::SameText(column, constant) => {
                let wanted: Block =
                    std::array::from_fn(|at| constant.as_bytes().get(at).copied().unwrap_or(0));
                each_block(
                    batch,
                    *column,
                    #[inline(always)]
                    |simd, block, length| {
                        let own = (1 << length) - 1;
                        let is_same = (length == constant.len()) & (simd.same(block, &wanted) & own == own);
                        let is_sure = block[0] == b'"' && simd.equal(block, b'\\') & own == 0;
                        is_sure.then_some(is_same == (comparison == Comparison::Equal))
                    },
                )
            }
        }
    }
}

/// Calls `test` with the length of each value of a column that is shorter than the block that it starts.
#[inline(always)]
fn each_block(
    batch: &Batch,
    column: usize,
    test: impl Fn(Simd, &Block, usize) -> Option<bool>,
) -> Vec<Option<bool>> {
    let (text, mut answers) = (batch.text().as_bytes(), vec![None; batch.len()]);
    Simd::widest(
        #[inline(always)]
        |simd| {
            for (answer, place) in answers.iter_mut().zip(batch.places_of(column)) {
                let length = place.end.wrapping_sub(place.start);
                if let (1..BLOCK, Some(block)) = (length, text[place.start..].first_chunk()) {
                    *answer = test(simd, block, length);
                }
            }
        },
    );
    answers
}

/// One with no sign, and at most eight digits on either side of its point.
#[inline(always)]
fn short_number(simd: Simd, block: &Block, length: usize) -> Option<Small> {
    let (point, end) = number::plain_ends(simd, block)?;
    let scale = (end - point).saturating_sub(1);
    if end != length || length > SHORT_NUMBER || block[0] == b'-' || point > 8 || scale > 8 {
        return None;
    }
    let digits = |at: usize, length| Some(number::short_value(*block[at..].first_chunk()?, length) as i64);
    let fraction = digits(point + 1, scale.max(1))? * i64::from(scale > 0);
    Some(Small::from_parts(digits(0, point)?, fraction, scale as u32))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use cdm_stream::{Column, Emitter, Item, Raw, Table, Type};

    use super::*;

    #[test]
    fn a_whole_column_gets_the_answers_of_its_single_values() {
        let values = [
            "0",
            "100",
            "100.0",
            "99.99999999",
            "100.00000001",
            "12345678.5",
            "123456789",
            "-100",
            "1e2",
            "100.5E1",
            "null",
            "true",
            r#""100""#,
            r#""paid""#,
            r#""pai""#,
            r#""paid ""#,
            r#""p\u0061id""#,
            r#""""#,
            r#"["paid"]"#,
        ];
        let mut answered = 0;
        let mut out = Emitter::new(|item| {
            let Item::Records(batch) = item else { return Ok(()) };
            let number = |text| Shortcut::Number(0, Small::parse(text).unwrap());
            let text = |json: &str| Shortcut::SameText(0, json.into());
            for shortcut in
                [number("100"), number("-1"), number("99.99999999"), text(r#""paid""#), text(r#""""#)]
            {
                for comparison in
                    [Comparison::Equal, Comparison::Unequal, Comparison::Less, Comparison::AtLeast]
                {
                    for (record, answer) in batch.records().zip(shortcut.test_each(comparison, &batch)) {
                        assert_eq!(
                            answer,
                            shortcut.test(comparison, &record).filter(|_| answer.is_some()),
                            "{}",
                            record.json()
                        );
                        answered += usize::from(answer.is_some());
                    }
                }
            }
            Ok(())
        });
        out.table(Arc::new(Table::new("t", vec![Column::new("v", Type::Json)]))).unwrap();
        for value in values.repeat(2) {
            let mut row = out.row(1);
            row.raw(Raw::trusted(value));
            row.finish().unwrap();
        }
        out.row(1).finish().and_then(|()| out.flush()).unwrap();
        drop(out);
        assert!(answered > 200);
    }
}
