//! Turns a line of delimited text into a record in one pass, if it has only the commonest escapes.

use std::mem::MaybeUninit;

use crate::batch::Span;
use crate::simd::{BLOCK, Block, Simd};
use crate::table::PaddedKey;
use crate::{Room, number};

/// What a field must look like to be its own value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Text,
    /// Text of just this length, like a date.
    Fixed(u8),
    /// With at most 18 digits, so that it fits 64 bits.
    Integer,
    Decimal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Marking {
    /// An empty field is null.
    Bare,
    /// The same, and a field may be in `"`.
    Quotes,
    /// `\N` is null.
    Backslash,
}

/// How much text a record has taken.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Taken {
    pub bytes: usize,
    pub lines: u64,
}

/// Lines end with LF or CRLF.
#[derive(Debug, Clone)]
pub struct Delimited {
    delimiter: u8,
    marking: Marking,
    forms: Vec<Form>,
}

impl Delimited {
    /// How many bytes should follow a line. One that has fewer may be declined.
    pub const SLACK: usize = 4 * BLOCK;

    /// `None` for a delimiter that is not ASCII, or has another meaning.
    pub fn new(delimiter: u8, marking: Marking, forms: Vec<Form>) -> Option<Self> {
        (delimiter.is_ascii() && !b"\"\\\r\n".contains(&delimiter) && !forms.is_empty()).then_some(Self {
            delimiter,
            marking,
            forms,
        })
    }

    pub fn delimiter(&self) -> u8 {
        self.delimiter
    }

    pub(crate) fn width(&self) -> usize {
        self.forms.len()
    }

    /// Writes the members of the line that starts `text`, and a span for each, as if `room` began at `offset`.
    /// Every piece lies between ASCII bytes, so it is whole characters.
    #[inline(always)]
    pub(crate) fn write(
        &self,
        simd: Simd,
        text: &[u8],
        keys: &[PaddedKey],
        (spans, offset): (&mut [MaybeUninit<Span>], usize),
        room: &mut Room<'_>,
    ) -> Option<Taken> {
        let (delimiter, forms, spans) =
            (self.delimiter, self.forms.get(..keys.len())?, spans.get_mut(..keys.len())?);
        // The stops of several fields are found at once, so that the search for one does not wait for the one before.
        let (mut rest, mut follower, mut stops, mut lines) = (text, delimiter, 0, 1);
        for (column, key) in keys.iter().enumerate() {
            let window = rest.first_chunk::<{ Self::SLACK }>().filter(|_| follower == delimiter)?;
            if stops == 0 {
                for (index, block) in window.as_chunks().0.iter().enumerate() {
                    stops |= u128::from(self.stops(simd, block)) << (index * BLOCK);
                }
            }
            let (block, form) = (window.first_chunk()?, forms[column]);
            let (head, start) = ((&key.head, key.text.len()), offset + room.written() + key.text.len());
            let mut end = (stops as u32).trailing_zeros() as usize;
            if (1..BLOCK).contains(&end) && head.1 <= BLOCK && !matches!(window[end], b'"' | b'\\') {
                if form == Form::Text {
                    room.member(head, (block, end), true)?;
                } else {
                    room.member(head, (block, end), form.quotes(simd, block, end)?)?;
                }
                (follower, rest, stops) = (window[end], &rest[end + 1..], stops >> (end + 1));
            } else {
                end = self.write_any(simd, rest, (key, form), &mut lines, room)?;
                (follower, rest) = (*rest.get(end)?, &rest[end + 1..]);
                stops = if end < 127 { stops >> (end + 1) } else { 0 };
            }
            spans[column].write(Span::new(start..offset + room.written()));
        }
        let next = text.len() - rest.len();
        match (follower, rest) {
            (b'\n', _) => Some(Taken { bytes: next, lines }),
            (b'\r', [b'\n', ..]) => Some(Taken { bytes: next + 1, lines }),
            _ => None,
        }
    }

    #[inline(always)]
    fn stops(&self, simd: Simd, block: &Block) -> u32 {
        simd.escaped(block) | simd.equal(block, self.delimiter)
    }

    /// For a field that is empty, null, quoted, escaped or long. Returns where it ends.
    #[inline(always)]
    fn write_any(
        &self,
        simd: Simd,
        text: &[u8],
        (key, form): (&PaddedKey, Form),
        lines: &mut u64,
        room: &mut Room<'_>,
    ) -> Option<usize> {
        room.piece(key.padded(), key.text.len())?;
        let is_quoted = self.marking == Marking::Quotes && text.first() == Some(&b'"');
        let mut rest = &text[usize::from(is_quoted)..];
        let mut length = self.plain_length(simd, rest, is_quoted)?;
        if self.marking == Marking::Backslash && text.starts_with(b"\\N") {
            return room.word(b"null").map(|()| 2);
        }
        if self.marking != Marking::Backslash && length == 0 && !is_quoted {
            return room.word(b"null").map(|()| 0);
        }
        if form.quotes(simd, rest.first_chunk()?, length)? {
            room.word(b"\"")?;
            room.piece(rest, length)?;
            while form == Form::Text
                && let Some((letter, taken)) = self.escape(&rest[length..], is_quoted)
            {
                *lines += u64::from(rest[length] == b'\n');
                rest = &rest[length + taken..];
                length = self.plain_length(simd, rest, is_quoted)?;
                room.word(&[b'\\', letter])?;
                room.piece(rest, length)?;
            }
            room.word(b"\"")?;
        } else {
            room.piece(rest, length)?;
        }
        (!is_quoted || rest[length] == b'"')
            .then_some(text.len() - rest.len() + length + usize::from(is_quoted))
    }

    #[inline(always)]
    fn plain_length(&self, simd: Simd, text: &[u8], is_quoted: bool) -> Option<usize> {
        let mut length = 0;
        loop {
            let block = text.get(length..)?.first_chunk()?;
            let stops = if is_quoted { simd.escaped(block) } else { self.stops(simd, block) };
            length += stops.trailing_zeros() as usize;
            if stops != 0 {
                return Some(length);
            }
        }
    }

    /// The letter of JSON's escape for what starts `text`, and how many bytes that is.
    #[inline(always)]
    fn escape(&self, text: &[u8], is_quoted: bool) -> Option<(u8, usize)> {
        match text {
            [b'"', b'"', ..] if is_quoted => Some((b'"', 2)),
            [b'\n', ..] if is_quoted => Some((b'n', 1)),
            _ if self.marking != Marking::Backslash => None,
            [b'"', ..] => Some((b'"', 1)),
            [b'\\', letter @ (b'\\' | b'n' | b'r' | b't'), ..] => Some((*letter, 2)),
            _ => None,
        }
    }
}

impl Form {
    /// Whether the field that starts the block becomes a string. `None` if it has another form.
    #[inline(always)]
    fn quotes(self, simd: Simd, block: &Block, length: usize) -> Option<bool> {
        match self {
            Self::Text => Some(true),
            Self::Fixed(fixed) => (length == usize::from(fixed)).then_some(true),
            Self::Integer | Self::Decimal => {
                let (whole, end) = number::plain_ends(simd, block)?;
                let fits = whole <= 18 && (self == Self::Decimal || whole == end);
                (end == length && fits && !block.starts_with(b"-0")).then_some(false)
            }
        }
    }
}
