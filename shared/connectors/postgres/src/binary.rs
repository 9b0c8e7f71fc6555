//! COPY text into COPY's binary format, which the server loads in two thirds of the time.

use cdm_sql::text::NULL;
use cdm_stream::simd::{BLOCK, Block, Simd};
use cdm_stream::{Room, number, temporal};
use chrono::{NaiveDate, NaiveDateTime, Timelike};

use crate::decode::unescaped;
use crate::types::take_apart;

/// The signature, no flags, and no extension.
pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = b"\xff\xff";
const EPOCH: NaiveDate = NaiveDate::from_ymd_opt(2000, 1, 1).unwrap();
/// Longer numbers stay text, so that the server judges them against its limits.
const MOST_DIGITS: usize = 100;
/// How much longer than its text a value can be.
const MOST_GROWTH: usize = 18;

type Window = [u8; 2 * BLOCK];

#[derive(Debug, Clone, Copy)]
pub enum Wire {
    Bool,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Numeric,
    Text,
    Date,
    Timestamp,
    TimestampTz,
    Uuid,
}

impl Wire {
    /// From a column's type as the server spells it.
    pub fn of(sql_type: &str) -> Option<Self> {
        let (name, _, dimensions) = take_apart(sql_type);
        let wire = match name.as_str() {
            "boolean" => Self::Bool,
            "smallint" => Self::Int16,
            "integer" => Self::Int32,
            "bigint" => Self::Int64,
            "real" => Self::Float32,
            "double precision" => Self::Float64,
            "numeric" => Self::Numeric,
            "text" | "character varying" | "character" | "json" => Self::Text,
            "date" => Self::Date,
            "timestamp without time zone" => Self::Timestamp,
            "timestamp with time zone" => Self::TimestampTz,
            "uuid" => Self::Uuid,
            _ => return None,
        };
        (dimensions == 0).then_some(wire)
    }

    /// `window` starts with the field, which has no escapes. Gives `None` for what it leaves to [`Wire::push`].
    #[inline(always)]
    fn push_short(self, simd: Simd, window: &Window, length: usize, room: &mut Room<'_>) -> Option<()> {
        let block = window.first_chunk()?;
        let value = |at: usize, length| Some(number::short_value(*window.get(at..)?.first_chunk()?, length));
        match self {
            Self::Text => {
                room.word(&(length as u32).to_be_bytes())?;
                room.short(block, length)
            }
            Self::Int32 if is_short_integer(simd, block, length) => {
                push_value(room, &(value(0, length)? as i32).to_be_bytes())
            }
            Self::Int64 if is_short_integer(simd, block, length) => {
                push_value(room, &value(0, length)?.to_be_bytes())
            }
            Self::Numeric if block[0] != b'-' => {
                let (point, _) =
                    number::plain_ends(simd, block).filter(|&(point, end)| point <= 8 && end == length)?;
                let (whole, scale) = (value(0, point)?, (length - point).saturating_sub(1));
                let unit = *[0, 1000, 100, 10, 1].get(scale)?;
                let fraction = unit * value(point + 1, scale.max(1))?;
                let words = [0, 14, 3, 1, 0, scale as u64, whole / 10_000, whole % 10_000, fraction];
                words.into_iter().try_for_each(
                    #[inline(always)]
                    |word| room.word(&(word as u16).to_be_bytes()),
                )
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn push(self, field: &[u8], room: &mut Room<'_>) -> Option<()> {
        let text = || str::from_utf8(field).ok();
        match self {
            _ if field == NULL.as_bytes() => room.word(&(-1i32).to_be_bytes()),
            Self::Text if memchr::memchr(b'\\', field).is_none() => push_bytes(room, field),
            Self::Text => push_bytes(room, &unescaped(field)),
            Self::Bool => push_value(room, &[text()?.parse().ok().filter(|&bit: &u8| bit <= 1)?]),
            Self::Int16 => push_value(room, &text()?.parse::<i16>().ok()?.to_be_bytes()),
            Self::Int32 => push_value(room, &text()?.parse::<i32>().ok()?.to_be_bytes()),
            Self::Int64 => push_value(room, &text()?.parse::<i64>().ok()?.to_be_bytes()),
            Self::Float32 => push_value(room, &text()?.parse::<f32>().ok()?.to_be_bytes()),
            Self::Float64 => push_value(room, &text()?.parse::<f64>().ok()?.to_be_bytes()),
            Self::Numeric => push_numeric(field, room),
            Self::Date => {
                let day = temporal::parse_date(text()?).filter(|_| !field.starts_with(b"0000"))?;
                push_value(room, &((day - EPOCH).num_days() as i32).to_be_bytes())
            }
            Self::Timestamp => push_value(room, &microseconds(field, temporal::parse_timestamp(text()?)?)?),
            Self::TimestampTz => {
                let instant = temporal::parse_timestamptz(text()?)?;
                // The server refuses a text with an offset of sixteen hours or more.
                (instant.offset().local_minus_utc().abs() < 16 * 3600).then_some(())?;
                push_value(room, &microseconds(field, instant.naive_utc())?)
            }
            Self::Uuid => {
                let digits = Some(text()?.replace('-', "")).filter(|digits| digits.len() == 32)?;
                push_value(room, &u128::from_str_radix(&digits, 16).ok()?.to_be_bytes())
            }
        }
    }
}

/// Takes whole lines. `None` if any value is out of the ordinary, such as `infinity`. The server then reads the text itself.
pub fn transcode(text: &[u8], columns: &[Wire]) -> Option<Vec<u8>> {
    let count = i16::try_from(columns.len()).ok().filter(|&count| count > 0)?;
    let most = text.len() + memchr::memchr_iter(b'\n', text).count() * (2 + columns.len() * MOST_GROWTH);
    let (padded, mut out) = ([text, &[0; size_of::<Window>()]].concat(), Vec::new());
    let is_written = Simd::widest(
        #[inline(always)]
        |simd| {
            Room::fill(
                &mut out,
                most,
                #[inline(always)]
                |room| {
                    let mut rest = &padded[..];
                    while rest.len() > size_of::<Window>() {
                        room.word(&count.to_be_bytes())?;
                        rest = push_row(simd, rest, columns, room)?;
                    }
                    Some(())
                },
            )
        },
    );
    is_written.then_some(out)
}

/// Returns the text after the line.
#[inline(always)]
fn push_row<'t>(simd: Simd, mut text: &'t [u8], columns: &[Wire], room: &mut Room<'_>) -> Option<&'t [u8]> {
    for (at, wire) in columns.iter().enumerate() {
        let window: &Window = text.first_chunk()?;
        let follower = if at + 1 == columns.len() { b'\n' } else { b'\t' };
        let mut length = simd.escaped(window.first_chunk()?).trailing_zeros() as usize;
        if window[length] != follower {
            length = memchr::memchr2(b'\t', b'\n', text).filter(|&end| text[end] == follower)?;
            wire.push(&text[..length], room)?;
        } else if wire.push_short(simd, window, length, room).is_none() {
            wire.push(&text[..length], room)?;
        }
        text = &text[length + 1..];
    }
    Some(text)
}

#[inline(always)]
fn is_short_integer(simd: Simd, block: &Block, length: usize) -> bool {
    (1..=8).contains(&length) && simd.digits(block).trailing_ones() as usize == length
}

#[inline(always)]
fn push_value<const N: usize>(room: &mut Room<'_>, value: &[u8; N]) -> Option<()> {
    room.word(&(N as u32).to_be_bytes())?;
    room.word(value)
}

#[inline(always)]
fn push_bytes(room: &mut Room<'_>, bytes: &[u8]) -> Option<()> {
    room.word(&i32::try_from(bytes.len()).ok()?.to_be_bytes())?;
    room.unpadded(bytes)
}

/// Since the server's epoch. It has no year 0, and would round nanoseconds.
#[inline]
fn microseconds(field: &[u8], time: NaiveDateTime) -> Option<[u8; 8]> {
    if field.starts_with(b"0000") || !time.nanosecond().is_multiple_of(1000) {
        return None;
    }
    let days = i64::from(time.date().to_epoch_days() - EPOCH.to_epoch_days());
    let seconds = days * 86_400 + i64::from(time.num_seconds_from_midnight());
    Some((seconds * 1_000_000 + i64::from(time.nanosecond() / 1000)).to_be_bytes())
}

/// A count of digits, the weight of the first, a sign and a scale; then the digits in base 10,000, aligned at the
/// point. The server strips the zeros at either end.
#[inline(always)]
fn push_numeric(field: &[u8], room: &mut Room<'_>) -> Option<()> {
    let unsigned = field.strip_prefix(b"-").unwrap_or(field);
    let (whole, rest) = unsigned.split_at(number::digits_end(unsigned, 0));
    let fraction = if rest.is_empty() { rest } else { rest.strip_prefix(b".")? };
    if whole.is_empty() || unsigned.len() > MOST_DIGITS || !fraction.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let (before, after) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    let sign = if unsigned.len() < field.len() { 0x4000 } else { 0 };
    room.word(&(8 + 2 * (before + after) as i32).to_be_bytes())?;
    for word in [before + after, before - 1, sign, fraction.len()] {
        room.word(&(word as u16).to_be_bytes())?;
    }
    let value = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
    for digits in whole.rchunks(4).rev() {
        room.word(&value(digits).to_be_bytes())?;
    }
    for digits in fraction.chunks(4) {
        room.word(&(value(digits) * [1000, 100, 10, 1][digits.len() - 1]).to_be_bytes())?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes of the only value of a row.
    fn value(field: &str, wire: Wire) -> Option<Vec<u8>> {
        let row = transcode(format!("{field}\n").as_bytes(), &[wire])?;
        assert_eq!(row[..6], [&[0, 1], &(row.len() as u32 - 6).to_be_bytes()[..]].concat());
        Some(row[6..].into())
    }

    #[test]
    fn short_and_long_numbers_keep_their_values() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..5000 {
            let (units, scale) = (random.i64(..) >> random.u32(..64), random.u32(..7));
            assert_eq!(value(&units.to_string(), Wire::Int64), Some(units.to_be_bytes().into()));
            let narrow = i32::try_from(units).ok().map(|units| units.to_be_bytes().into());
            assert_eq!(value(&units.to_string(), Wire::Int32), narrow);

            let digits = format!("{:01$}", units.unsigned_abs(), scale as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
            let text = format!("{}{whole}.{fraction}", if units < 0 { "-" } else { "" });
            let bytes = value(text.trim_end_matches('.'), Wire::Numeric).unwrap();
            let words: Vec<u32> =
                bytes.as_chunks().0.iter().map(|&word| u16::from_be_bytes(word).into()).collect();
            assert_eq!(
                [words[0], words[2], words[3]],
                [words.len() as u32 - 4, if units < 0 { 0x4000 } else { 0 }, scale]
            );
            let sum = words[4..].iter().fold(0, |sum, &word| sum * 10_000 + u128::from(word));
            let after_point = words[0] - words[1] - 1;
            assert_eq!(
                sum * 10u128.pow(scale),
                u128::from(units.unsigned_abs()) * 10_000u128.pow(after_point),
                "{text}"
            );
        }
        for odd in ["", "1x", "1.", "1.5.5", "1e3", "NaN"] {
            assert_eq!(
                (value(odd, Wire::Int32), value(odd, Wire::Numeric).filter(|_| odd != "1.")),
                (None, None),
                "{odd}"
            );
        }
    }

    #[test]
    fn texts_of_any_length_lose_only_their_escapes() {
        for length in 0..80 {
            let text = "x".repeat(length);
            assert_eq!(value(&text, Wire::Text).unwrap(), text.as_bytes());
            assert_eq!(
                value(&format!(r#"{text}"\t\\N"#), Wire::Text).unwrap(),
                format!("{text}\"\t\\N").as_bytes()
            );
        }
        assert_eq!(transcode(b"\\N\t\n", &[Wire::Text; 2]).unwrap(), b"\0\x02\xff\xff\xff\xff\0\0\0\0");
        assert_eq!(transcode(b"a\n", &[Wire::Text; 2]), None);
    }
}
