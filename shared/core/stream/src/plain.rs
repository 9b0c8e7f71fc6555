//! Makes a record of a driver's values by copying them unseen, and then checks the whole line once.

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};

use crate::batch::Span;
use crate::simd::{BLOCK, Simd};
use crate::table::Layout;
use crate::{Room, number};

/// Longer texts gain nothing here, and are left to the usual way.
const USUAL_VALUE_BYTES: usize = 256;

/// A value that may need no more than a copy.
#[derive(Debug, Clone, Copy)]
pub enum Plain<'a> {
    Null,
    Text(&'a [u8]),
    /// Must be a JSON number with no exponent.
    Digits(&'a [u8]),
    Int(i64),
    Date(NaiveDate),
    Timestamp(NaiveDateTime),
    /// An instant, as the time in UTC.
    Utc(NaiveDateTime),
}

/// Appends a line whose first key has a comma in place of the brace. If it gives up, it leaves `text` as it was.
#[inline(always)]
pub(crate) fn push_members<'v>(
    layout: &Layout,
    text: &mut String,
    spans: &mut Vec<Span>,
    mut value: impl FnMut(usize) -> Option<Plain<'v>>,
) -> bool {
    let (keys, start, mut quotes) = (&layout.padded_keys, text.len(), 0);
    // SAFETY: what is appended is checked below, or else taken back.
    let out = unsafe { text.as_mut_vec() };
    let is_written = Room::fill(
        out,
        layout.null_bytes + USUAL_VALUE_BYTES * (keys.len() + 16),
        #[inline(always)]
        |room| {
            for (column, key) in keys.iter().enumerate() {
                room.piece(key.padded(), key.text.len())?;
                let first = start + room.written();
                quotes += 2 + value(column)?.push(room)?;
                spans.push(Span::new(first..start + room.written()));
            }
            room.word(b"}\n")?;
            // So that the check can take whole blocks.
            room.word(&[b' '; BLOCK])
        },
    );
    let is_valid = is_written && !keys.is_empty() && is_clear(&out[start..], quotes + 1);
    out.truncate(if is_valid { out.len() - BLOCK } else { start });
    is_valid
}

/// Whether a line is UTF-8, and has no more that JSON would escape than its own quotes and line feed.
#[inline]
fn is_clear(line: &[u8], own_stops: u32) -> bool {
    let (stops, is_ascii) = Simd::widest(
        #[inline(always)]
        |simd| {
            let (mut stops, mut ascii) = (0, u32::MAX);
            for block in line.as_chunks().0 {
                stops += simd.escaped(block).count_ones();
                ascii &= simd.at_most(block, 0x7f);
            }
            (stops, ascii == u32::MAX)
        },
    );
    stops == own_stops && (is_ascii || simdutf8::basic::from_utf8(line).is_ok())
}

impl Plain<'_> {
    /// Returns how many quotes it has put around the value.
    #[inline(always)]
    fn push(self, room: &mut Room<'_>) -> Option<u32> {
        match self {
            Self::Null => room.word(b"null").map(|()| 0),
            Self::Int(number) => room.unpadded(itoa::Buffer::new().format(number).as_bytes()).map(|()| 0),
            Self::Digits(digits) => {
                let has_exponent = digits.iter().fold(false, |has, byte| has | (byte | 0x20 == b'e'));
                (number::json_end(digits, 0)? == digits.len() && !has_exponent).then_some(())?;
                room.unpadded(digits).map(|()| 0)
            }
            Self::Text(text) => {
                room.word(b"\"")?;
                room.unpadded(text)?;
                room.word(b"\"").map(|()| 2)
            }
            Self::Date(date) => {
                push_date(room, date)?;
                room.word(b"\"").map(|()| 2)
            }
            Self::Timestamp(time) => {
                push_timestamp(room, time, b' ')?;
                room.word(b"\"").map(|()| 2)
            }
            Self::Utc(time) => {
                push_timestamp(room, time, b'T')?;
                room.word(b"Z\"").map(|()| 2)
            }
        }
    }
}

/// With a quote before it.
#[inline(always)]
fn push_date(room: &mut Room<'_>, date: NaiveDate) -> Option<()> {
    let year = u32::try_from(date.year()).ok().filter(|&year| year <= 9999)?;
    let ([a, b], [c, d], [e, f], [g, h]) =
        (pair(year / 100), pair(year % 100), pair(date.month()), pair(date.day()));
    room.word(&[b'"', a, b, c, d, b'-', e, f, b'-', g, h])
}

#[inline(always)]
fn push_timestamp(room: &mut Room<'_>, time: NaiveDateTime, separator: u8) -> Option<()> {
    push_date(room, time.date())?;
    let ([a, b], [c, d], [e, f]) = (pair(time.hour()), pair(time.minute()), pair(time.second()));
    room.word(&[separator, a, b, b':', c, d, b':', e, f])?;
    if time.nanosecond() == 0 {
        return Some(());
    }
    let micros = Some(time.nanosecond() / 1000)
        .filter(|&micros| micros < 1_000_000 && micros * 1000 == time.nanosecond())?;
    let ([a, b], [c, d], [e, f]) = (pair(micros / 10_000), pair(micros / 100 % 100), pair(micros % 100));
    if micros.is_multiple_of(1000) {
        room.word(&[b'.', a, b, c])
    } else {
        room.word(&[b'.', a, b, c, d, e, f])
    }
}

#[inline(always)]
fn pair(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use chrono::DateTime;

    use super::*;
    use crate::{Column, Emitter, Item, Raw, Table, Type, Value};

    #[test]
    fn a_record_is_what_the_usual_way_makes_or_is_declined() {
        let columns = ["t", "a name that is longer than one block", "i", "d", "s", "u", "n"]
            .map(|name| Column::new(name, Type::Json));
        let (table, mut random) = (Arc::new(Table::new("t", columns.into())), fastrand::Rng::with_seed(4));
        let pieces: [&[u8]; 12] = [
            b"a",
            b"bcdefghijklmnopq",
            "订".as_bytes(),
            b" ",
            b"0",
            b"/",
            b"\x7f",
            b"\"",
            b"\\",
            b"\n",
            b"\xe8",
            b"\0",
        ];
        let mut taken = 0;
        for _ in 0..5000 {
            let kinds = random.usize(1..=12);
            let text: Vec<u8> =
                (0..random.usize(..9)).flat_map(|_| pieces[random.usize(..kinds)].to_vec()).collect();
            let digits = random
                .choice(["0", "-1.50", "12345678901234567890.0", "1.5", "007", "1e3", "1.", ""])
                .unwrap();
            let number = random.i64(..) >> random.u32(..64);
            let time = DateTime::from_timestamp(
                random.i64(-63_000_000_000..260_000_000_000),
                random.u32(..1000) * random.choice([0, 0, 1, 999_000, 1_000_000]).unwrap(),
            )
            .unwrap()
            .naive_utc();
            let mut made = Vec::new();
            let mut out =
                Emitter::new(|item| {
                    if let Item::Records(batch) = item {
                        made.extend(batch.records().map(|record| {
                            format!("{} {:?}", record.json(), Vec::from_iter(record.values()))
                        }));
                    }
                    Ok(())
                });
            out.table(table.clone()).unwrap();
            let values = [
                Plain::Text(&text),
                Plain::Digits(digits.as_bytes()),
                Plain::Int(number),
                Plain::Date(time.date()),
                Plain::Timestamp(time),
                Plain::Utc(time),
                Plain::Null,
            ];
            let is_taken = out.plain(1, |column| Some(values[column])).unwrap();
            let mut row = out.row(2);
            row.string(&String::from_utf8_lossy(&text));
            row.raw(Raw::trusted(&number::plain(digits).unwrap_or("null".into())));
            [
                Value::Int(number),
                Value::Date(time.date()),
                Value::Timestamp(time),
                Value::TimestampTz(time.and_utc().into()),
                Value::Null,
            ]
            .iter()
            .for_each(|value| row.value(value));
            row.finish().unwrap();
            out.flush().unwrap();
            drop(out);
            assert_eq!((made.len(), &made[0]), (1 + usize::from(is_taken), &made[made.len() - 1]));
            taken += usize::from(is_taken);
        }
        assert!(taken > 1000);
    }
}
