//! Copies the values that plainly fit their columns from a record's line into bulk text, without decoding them.

use cdm_stream::simd::{BLOCK, Block, Simd};
use cdm_stream::{Record, Room, Type, number, temporal};

/// A quote, two blocks, and a quote.
type Window = [u8; 2 * BLOCK + 2];

/// The values of a column whose JSON is also their bulk text.
#[derive(Debug, Clone, Copy)]
pub enum Obvious {
    /// Of at most so many bytes.
    Text(usize),
    /// With no sign, and at most so many digits before and after its point.
    Number(usize, usize),
    Date,
    /// A whole second.
    Timestamp,
}

impl Obvious {
    /// For texts and numbers. The range of dates differs between servers.
    pub fn of(kind: &Type) -> Option<Self> {
        Some(match *kind {
            Type::String(most) => Self::Text(most.map_or(usize::MAX, |most| most as usize)),
            Type::Decimal(None) => Self::Number(BLOCK, BLOCK),
            Type::Decimal(Some((precision, scale))) => {
                Self::Number(precision.saturating_sub(scale) as usize, scale as usize)
            }
            Type::Int8 => Self::Number(2, 0),
            Type::Int16 => Self::Number(4, 0),
            Type::Int32 => Self::Number(9, 0),
            Type::Int64 | Type::UInt64 => Self::Number(18, 0),
            _ => return None,
        })
    }

    /// Where the bulk text starts in a value that starts `window`, and its length.
    #[inline(always)]
    fn place(self, simd: Simd, window: &Window, json: &str) -> Option<(usize, usize)> {
        let length = json.len();
        let inside = |wanted: usize| {
            json.get(1..wanted + 1)
                .filter(|text| length == wanted + 2 && window[0] == b'"' && !text.starts_with("0000"))
        };
        match self {
            Self::Text(most) => {
                let plain = match simd.escaped(window[1..].first_chunk()?) {
                    0 => BLOCK + simd.escaped(window[1 + BLOCK..].first_chunk()?).trailing_zeros() as usize,
                    stops => stops.trailing_zeros() as usize,
                };
                (window[0] == b'"' && plain + 2 == length && plain <= most).then_some((1, plain))
            }
            Self::Number(most, scale) => {
                let (whole, end) = number::plain_ends(simd, window.first_chunk()?)?;
                (end == length && window[0] != b'-' && whole <= most && end - whole <= 1 + scale)
                    .then_some((0, length))
            }
            Self::Date => temporal::parse_date(inside(10)?).map(|_| (1, 10)),
            Self::Timestamp => {
                temporal::parse_timestamp(inside(19).filter(|_| window[11] == b' ')?).map(|_| (1, 19))
            }
        }
    }
}

/// A field of a record, and what its column takes unseen.
#[derive(Debug, Clone, Copy)]
pub struct Shortcut {
    pub field: usize,
    pub obvious: Option<Obvious>,
    pub takes_null: bool,
}

/// Appends fields, each with a tab, up to the first that needs a closer look. Returns how many.
#[inline]
pub fn push_fields(record: Record<'_>, shortcuts: &[Shortcut], out: &mut String) -> usize {
    let ((text, length), mut count) = (record.surroundings(), 0);
    // SAFETY: it gets ASCII, and the whole of what stands between two ASCII characters.
    let out = unsafe { out.as_mut_vec() };
    let is_written = Simd::widest(
        #[inline(always)]
        |simd| {
            Room::fill(
                out,
                length,
                #[inline(always)]
                |room| {
                    for Shortcut { field, obvious, takes_null } in shortcuts {
                        let Some(value) = record.get(*field) else { break };
                        let window = text[record.place_of(*field).start..].first_chunk();
                        if let Some((obvious, window)) = obvious.zip(window)
                            && let Some((start, length)) = obvious.place(simd, window, value.json())
                        {
                            push_place(room, &window[start..], length)?;
                        } else if value.is_null() && *takes_null {
                            room.word(b"\\N\t")?;
                        } else {
                            break;
                        }
                        count += 1;
                    }
                    Some(())
                },
            )
        },
    );
    if is_written { count } else { 0 }
}

#[inline(always)]
fn push_place(room: &mut Room<'_>, text: &[u8], length: usize) -> Option<()> {
    let blocks: &[Block; 2] = text.as_chunks().0.first_chunk()?;
    room.short(&blocks[0], length.min(BLOCK))?;
    if length > BLOCK {
        room.short(&blocks[1], length - BLOCK)?;
    }
    room.word(b"\t")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use cdm_stream::{Column, Emitter, Item, Raw, Table, Value, json};

    use super::*;
    use crate::text;

    #[test]
    fn what_is_copied_unseen_is_what_the_long_way_gives() {
        let kinds = [
            "string",
            "string(6)",
            "int8",
            "int16",
            "int32",
            "uint64",
            "decimal",
            "decimal(5,2)",
            "decimal(3,0)",
            "date",
            "timestamp",
        ];
        let mut random = fastrand::Rng::with_seed(2);
        let mut taken = [0; 11];
        let mut out = Emitter::new(|item| {
            let Item::Records(batch) = item else { return Ok(()) };
            for (record, (at, kind)) in
                batch.records().flat_map(|record| kinds.iter().enumerate().map(move |kind| (record, kind)))
            {
                let kind: Type = kind.parse().unwrap();
                let time = if kind == Type::Date { Obvious::Date } else { Obvious::Timestamp };
                let shortcut =
                    Shortcut { field: 0, obvious: Obvious::of(&kind).or(Some(time)), takes_null: false };
                let (mut short, mut long, value) = (String::new(), String::new(), record.get(0).unwrap());
                if push_fields(record, &[shortcut], &mut short) == 1 {
                    text::push_value(&mut long, &Value::fit(value, &kind).unwrap());
                    long.push('\t');
                    taken[at] += 1;
                }
                assert_eq!(short, long, "{} as {kind}", value.json());
            }
            Ok(())
        });
        out.table(Arc::new(Table::new("t", vec![Column::new("v", Type::Json)]))).unwrap();
        for line in 0..6000 {
            let pieces = ["a", "0", "订", "a text of some length", "\"", "\\", "\n", "\0"];
            let (number, day) = (
                random.i64(..) >> random.u32(..64),
                format!("{:04}-02-{}", random.u32(..5) * 500, random.u32(27..31)),
            );
            let json = match line % 6 {
                0 => json::quote(
                    &(0..random.usize(..9))
                        .map(|_| pieces[random.usize(..4 + line as usize % 5)])
                        .collect::<String>(),
                ),
                1 => number.to_string(),
                2 => format!("{number}.{}{}", random.u32(..200), random.choice(["", "", "e1"]).unwrap()),
                3 => json::quote(&day),
                4 => json::quote(&format!(
                    "{day}{}{}:59:{}",
                    random.choice([' ', 'T']).unwrap(),
                    random.u32(22..25),
                    random.u32(58..61)
                )),
                _ => random.choice(["null", "true", r#"["a"]"#, r#""12""#]).unwrap().into(),
            };
            let mut row = out.row(line);
            row.raw(Raw::trusted(&json));
            row.finish().unwrap();
        }
        out.flush().unwrap();
        drop(out);
        assert!(taken.iter().all(|&count| count > 20), "{taken:?}");
    }
}
