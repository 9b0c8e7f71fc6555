//! Finds the values in a record's line: quickly where the keys come as the table says, and by a
//! general parser for every other line.

use std::collections::HashSet;
use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use crate::batch::Span;
use crate::json::{field_name, plain_run};
use crate::number;
use crate::simd::{BLOCK, Block, Simd};
use crate::table::Layout;

/// A key, a quote, and as much of a value as the quick way looks at.
pub(crate) const WINDOW: usize = 4 * BLOCK;

/// Fills `places` with where the lines from `at` start, and returns how many do so before `end`.
/// `bytes` must go on for a window after that.
#[inline(always)]
pub(crate) fn line_starts(simd: Simd, bytes: &[u8], at: usize, end: usize, places: &mut [u32]) -> usize {
    places[0] = at as u32;
    let mut count = 1;
    for (pair, base) in
        bytes[at..].as_chunks::<BLOCK>().0.as_chunks::<2>().0.iter().zip((at..end).step_by(2 * BLOCK))
    {
        let mut feeds =
            u64::from(simd.equal(&pair[0], b'\n')) | u64::from(simd.equal(&pair[1], b'\n')) << BLOCK;
        // A place is written even where no line ends, as no processor could predict that.
        while let Some(place) = places.get_mut(count) {
            *place = base as u32 + feeds.trailing_zeros() + 1;
            count += usize::from(feeds != 0);
            feeds &= feeds.wrapping_sub(1);
            if feeds == 0 {
                break;
            }
        }
        if count == places.len() {
            break;
        }
    }
    places[..count].partition_point(|&place| (place as usize) < end)
}

/// Scans the lines that start at `places`, and returns how many in a row have exactly the expected keys with no white
/// space. For each of those it fills a row of `spans`, and moves its place to the next line.
///
/// It takes a column at a time. Along a line, the search for each value would have to wait for the one before.
#[inline(always)]
pub(crate) fn expected(
    simd: Simd,
    keys: &[ExpectedKey],
    bytes: &[u8],
    mut places: &mut [u32],
    spans: &mut [Span],
) -> usize {
    for (column, key) in keys.iter().enumerate() {
        let mut line = 0;
        while line < places.len() {
            let first = line * keys.len() + column;
            line += key.short_values(simd, bytes, &mut places[line..], &mut spans[first..], keys.len());
            let Some(place) = places.get_mut(line) else { break };
            let Some(end) = key.value_end(bytes, *place as usize) else {
                places = &mut places[..line];
                break;
            };
            spans[line * keys.len() + column] = Span::new(*place as usize + key.length..end);
            (*place, line) = (end as u32, line + 1);
        }
        if places.is_empty() {
            break;
        }
    }
    let ends = |place: &&mut u32| !keys.is_empty() && bytes[**place as usize..].starts_with(b"}\n");
    places.iter_mut().take_while(ends).fold(0, |count, place| {
        *place += 2;
        count + 1
    })
}

/// For a short string with no escapes, a number or a word. The window's size spares every check of bounds.
#[inline(always)]
fn short_value_length(simd: Simd, value: &[u8; WINDOW - BLOCK]) -> Option<usize> {
    if value[0] == b'"' {
        let length = match simd.escaped(value[1..].first_chunk()?) {
            0 => BLOCK + simd.escaped(value[1 + BLOCK..].first_chunk()?).trailing_zeros() as usize,
            stops => stops.trailing_zeros() as usize,
        };
        return (value[1 + length] == b'"').then_some(length + 2);
    }
    if value[0] <= b'9' {
        let (_, end) = number::plain_ends(simd, value.first_chunk()?)?;
        return (value[end] | 0x20 != b'e').then_some(end);
    }
    match value {
        [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => Some(4),
        [b'f', b'a', b'l', b's', b'e', ..] => Some(5),
        _ => None,
    }
}

/// The bytes before a column's value.
#[derive(Debug, Clone)]
pub(crate) struct ExpectedKey {
    text: Box<[u8]>,
    length: usize,
    head: Block,
    /// A bit for each byte of `head` that is past the key.
    surplus: u32,
}

impl ExpectedKey {
    /// `key` starts with a comma, in whose place the first has a brace.
    pub fn new(key: &str, is_first: bool) -> Self {
        let mut text: Box<[u8]> = key.as_bytes().into();
        text[0] = if is_first { b'{' } else { b',' };
        let (head, length) = (std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)), text.len());
        Self { head, surplus: u32::MAX.unbounded_shl(length.min(BLOCK) as u32), text, length }
    }

    /// Moves places past this key and a short value, up to the first that has neither. Returns how many.
    /// Their spans are `width` apart.
    #[inline(always)]
    fn short_values(
        &self,
        simd: Simd,
        bytes: &[u8],
        places: &mut [u32],
        spans: &mut [Span],
        width: usize,
    ) -> usize {
        let (windows, head, length, surplus) =
            (bytes.len().saturating_sub(WINDOW), self.head, self.length, self.surplus);
        if length > BLOCK {
            return 0;
        }
        for (line, place) in places.iter_mut().enumerate() {
            let at = *place as usize;
            if at >= windows {
                return line;
            }
            // SAFETY: a whole window follows each place before `windows`.
            let window = unsafe { &*bytes.as_ptr().add(at).cast::<[u8; WINDOW]>() };
            let (Some(key), Some(value)) = (window.first_chunk(), window[length..].first_chunk()) else {
                return line;
            };
            if simd.same(key, &head) | surplus != u32::MAX {
                return line;
            }
            let Some(value) = short_value_length(simd, value) else { return line };
            let end = at + length + value;
            (*place, spans[line * width]) = (end as u32, Span::new(at + length..end));
        }
        places.len()
    }

    /// For any key and value.
    #[cold]
    #[inline(never)]
    fn value_end(&self, bytes: &[u8], at: usize) -> Option<usize> {
        let value = bytes.get(at..)?.strip_prefix(&*self.text)?;
        let start = at + self.length;
        let literal = |word: &[u8]| value.starts_with(word).then_some(start + word.len());
        match value.first()? {
            b'"' => string_end(bytes, start),
            // The general parser limits the length of numbers, so it alone judges long ones.
            b'-' | b'0'..=b'9' => number::json_end(bytes, start).filter(|end| end - start < 1000),
            b'n' => literal(b"null"),
            b't' => literal(b"true"),
            b'f' => literal(b"false"),
            b'[' | b'{' => delegated_end(bytes, start),
            _ => None,
        }
    }
}

fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at = plain_run(bytes, at);
        match bytes.get(at..at + 2)? {
            [b'"', _] => return Some(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't'] => at += 2,
            [b'\\', b'u'] => return delegated_end(bytes, start),
            _ => return None,
        }
    }
}

#[inline(never)]
fn delegated_end(bytes: &[u8], at: usize) -> Option<usize> {
    let end = at + skip_value(&mut Jiter::new(&bytes[at..])).ok()?.end;
    memchr::memchr(b'\n', &bytes[at..end]).is_none().then_some(end)
}

/// Validates the next value and returns its place.
pub(crate) fn skip_value(parser: &mut Jiter<'_>) -> Result<Range<usize>, JiterError> {
    let first = parser.peek()?;
    let start = parser.current_index();
    parser.known_skip(first)?;
    // Skipping lets half a surrogate pair through, which no later stage could decode.
    let text = parser.slice_to_current(start);
    if matches!(first, Peek::String | Peek::Array | Peek::Object) && has_unicode_escape(text) {
        decode_strings(text).map_err(|error| JiterError { index: start + error.index, ..error })?;
    }
    Ok(start..parser.current_index())
}

fn has_unicode_escape(json: &[u8]) -> bool {
    memchr::memchr_iter(b'\\', json).any(|at| json.get(at + 1) == Some(&b'u'))
}

fn decode_strings(json: &[u8]) -> Result<(), JiterError> {
    let mut at = 0;
    while let Some(gap) = memchr::memchr(b'"', &json[at..]) {
        let mut parser = Jiter::new(&json[at + gap..]);
        parser.next_str()?;
        at += gap + parser.current_index();
    }
    Ok(())
}

pub(crate) fn explain(error: &JiterError) -> String {
    match error.error_type {
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
            "JSON nested deeper than the limit of 200 levels".into()
        }
        ref cause => format!("invalid JSON at byte {}: {cause}", error.index + 1),
    }
}

/// Calls `visit` with each member of the JSON object that is all of `line`.
pub(crate) fn members(
    line: &str,
    mut visit: impl FnMut(&str, Range<usize>) -> Result<(), String>,
) -> Result<(), String> {
    if !line.trim_ascii_start().starts_with('{') {
        return Err("not a JSON object".into());
    }
    let mut parser = Jiter::new(line.as_bytes());
    let mut name = String::new();
    let mut next = parser.next_object().map_err(|error| explain(&error))?;
    while let Some(key) = next {
        field_name(key).clone_into(&mut name);
        visit(&name, skip_value(&mut parser).map_err(|error| explain(&error))?)?;
        next = parser.next_key().map_err(|error| explain(&error))?;
    }
    parser.finish().map_err(|error| explain(&error))
}

/// Scans any line, whose first byte is at `offset` of its batch. `spans` has a slot for each column.
pub(crate) fn general(
    layout: &Layout,
    line: &str,
    offset: usize,
    spans: &mut [Span],
    extras: &mut Vec<(String, Span)>,
) -> Result<(), String> {
    let mut other_names = HashSet::new();
    members(line, |name, place| {
        let span = Span::new(offset + place.start..offset + place.end);
        let is_first = match layout.positions.get(name) {
            Some(&index) => std::mem::replace(&mut spans[index], span) == Span::MISSING,
            None => {
                extras.push((name.to_string(), span));
                other_names.insert(name.to_string())
            }
        };
        if is_first { Ok(()) } else { Err(format!("the field {name:?} appears twice")) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Column, Table, Type};

    const VALUES: [&str; 18] = [
        "null",
        "true",
        "false",
        "0",
        "-0.10",
        "1234567890123456789012345678901",
        "-1234567890123456789012345678.90",
        "1e5",
        "12345678901234567890123.5E-7",
        r#""""#,
        r#""plain text, which is longer than one block, and than two blocks as well""#,
        r#""a\"b\\""#,
        r#""\ud83d\ude00\u00e9""#,
        r#""订单""#,
        "[]",
        r#"[1,{"a":"}"}]"#,
        r#"{"id":"\u0041"}"#,
        r#"{ "spaced" : 1 }"#,
    ];

    #[test]
    fn the_fast_scanner_agrees_with_the_general_parser() {
        let names = ["id", "_cdm", "a \"name\" that is longer than one block", "x"];
        let columns = names.map(|name| Column::new(name, Type::Json)).to_vec();
        let layout = Layout::new(&Table::new("t", columns)).unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        let mut damaged_but_valid = 0;
        for round in 0..40_000 {
            let body = layout.keys.iter().map(|key| key.clone() + random.choice(VALUES).unwrap());
            let mut line: Vec<char> = (body.collect::<String>() + "}").chars().collect();
            line[0] = '{';
            let is_damaged = round % 4 != 0;
            if is_damaged {
                let at = random.usize(..line.len());
                let other = random.choice("\"\\,:{}[]0.-eEud \t\n\u{1}".chars().collect::<Vec<_>>());
                line.splice(at..at + random.usize(..2), other.filter(|_| random.bool()));
            }
            let text = line.iter().collect::<String>() + "\n";
            let first_line = text.split('\n').next().unwrap();

            let (mut fast, mut slow, mut extras) = (vec![Span::MISSING; 4], vec![Span::MISSING; 4], vec![]);
            let (keys, bytes) = (&layout.expected, text.as_bytes());
            let mut place = [0];
            let end = (expected(Simd::BASELINE, keys, bytes, &mut place, &mut fast) == 1)
                .then_some(place[0] as usize);

            // In a buffer, other lines follow.
            let (buffer, mut buffered, mut place) = (text.repeat(5).into_bytes(), fast.clone(), [0]);
            let count = Simd::widest(|simd| expected(simd, keys, &buffer, &mut place, &mut buffered));
            assert_eq!(
                (count == 1).then_some((place[0] as usize, &buffered)),
                end.map(|end| (end, &fast)),
                "{text}"
            );

            let verdict = general(&layout, first_line, 0, &mut slow, &mut extras);
            let by_serde = serde_json::from_str::<&serde_json::value::RawValue>(first_line);
            assert!(end.is_some() || is_damaged, "{text}");
            assert!(verdict.is_err() || by_serde.is_ok(), "{text}");
            if let Some(end) = end {
                assert_eq!((verdict, end), (Ok(()), first_line.len() + 1), "{text}");
                assert_eq!((fast, extras), (slow, vec![]), "{text}");
                damaged_but_valid += usize::from(is_damaged);
            }
        }
        assert!(damaged_but_valid > 1000);
    }

    #[test]
    fn lines_side_by_side_give_what_each_gives_alone() {
        let layout =
            Layout::new(&Table::new("t", ["a", "b"].map(|name| Column::new(name, Type::Json)).into()));
        let (keys, mut random) = (&layout.unwrap().expected, fastrand::Rng::with_seed(8));
        for _ in 0..3000 {
            let mut value = || random.choice(VALUES).unwrap();
            let mut lines: Vec<String> =
                (0..9).map(|_| format!("{{\"a\":{},\"b\":{}}}\n", value(), value())).collect();
            let odd = random.usize(..12);
            let others =
                ["\n", "{\"a\":1}\n", "{\"a\":1,\"b\":2,\"c\":3}\n", "{\"a\":\"\n", "{\"b\":1,\"a\":2}\n"];
            if let Some(line) = lines.get_mut(odd) {
                *line = random.choice(others).unwrap().into();
            }
            let starts: Vec<u32> = (0..=9).map(|count| lines[..count].concat().len() as u32).collect();
            let bytes = (lines.concat() + &"\n".repeat(WINDOW)).into_bytes();
            let (mut places, mut spans) = (vec![0; random.usize(1..12)], [Span::MISSING; 18]);
            let found = Simd::widest(|simd| line_starts(simd, &bytes, 0, starts[9] as usize, &mut places));
            assert_eq!(places[..found], starts[..places.len().min(9)]);
            let count = Simd::widest(|simd| expected(simd, keys, &bytes, &mut places[..found], &mut spans));
            assert_eq!(places[..count], starts[1..=found.min(odd)]);
            for (line, spans) in spans.chunks(2).enumerate().take(count) {
                let mut alone = [Span::MISSING; 2];
                expected(Simd::BASELINE, keys, &bytes, &mut [starts[line]], &mut alone);
                assert_eq!(spans, alone);
            }
        }
    }

    #[test]
    fn what_no_stage_could_decode_is_invalid() {
        let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(300), "]".repeat(300));
        for line in [r#"{"a":"\ud83d"}"#, r#"{"a":["\ude00"]}"#, r#"{"a":1,"a":2}"#, "[1]", &deep] {
            assert!(general(&Layout::default(), line, 0, &mut [], &mut vec![]).is_err(), "{line}");
        }
    }
}
