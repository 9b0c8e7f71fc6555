//! Appends many short pieces with no call to `memcpy`, and no look at the vector between them.
//!
//! A short piece is copied as a whole block, and the next piece overwrites the surplus.

use std::mem::MaybeUninit;

use crate::simd::{BLOCK, Block};

/// A key, a value and its quotes.
const MEMBER: usize = 2 * BLOCK + 2;

/// The spare end of a vector. Each method gives `None` if it is full.
pub struct Room<'a> {
    spare: &'a mut [MaybeUninit<u8>],
    /// All of `spare` before this is initialised.
    length: usize,
    /// The last place that has [`MEMBER`] bytes after it.
    limit: usize,
}

impl Room<'_> {
    /// Lets `write` append `most` bytes to `out`, and keeps them unless it gives up.
    #[inline(always)]
    pub fn fill(out: &mut Vec<u8>, most: usize, write: impl FnOnce(&mut Room<'_>) -> Option<()>) -> bool {
        out.reserve(most.saturating_add(MEMBER));
        let mut room = Room { spare: out.spare_capacity_mut(), length: 0, limit: most };
        let Some(length) = write(&mut room).map(|()| room.length) else { return false };
        // SAFETY: `length` only moves past bytes of the spare capacity that have been written.
        unsafe { out.set_len(out.len() + length) };
        true
    }

    #[inline(always)]
    pub fn written(&self) -> usize {
        self.length
    }

    /// One comparison, after which its size spares the others.
    #[inline(always)]
    fn window(&mut self) -> Option<&mut [MaybeUninit<u8>; MEMBER]> {
        // SAFETY: `fill` has reserved a window after `limit`.
        (self.length <= self.limit).then(|| unsafe { &mut *self.spare.as_mut_ptr().add(self.length).cast() })
    }

    #[inline(always)]
    pub fn word<const N: usize>(&mut self, word: &[u8; N]) -> Option<()> {
        self.window()?.get_mut(..N)?.write_copy_of_slice(word);
        self.length += N;
        Some(())
    }

    /// The first `length` bytes of a block.
    #[inline(always)]
    pub fn short(&mut self, block: &Block, length: usize) -> Option<()> {
        self.window()?[..BLOCK].write_copy_of_slice(block);
        self.length += block.get(..length)?.len();
        Some(())
    }

    #[inline(always)]
    pub fn long(&mut self, bytes: &[u8]) -> Option<()> {
        copy(bytes, self.spare.get_mut(self.length..self.length + bytes.len())?);
        self.length += bytes.len();
        Some(())
    }

    /// Like [`Room::long`], where that is no rare case.
    #[inline(always)]
    pub fn unpadded(&mut self, bytes: &[u8]) -> Option<()> {
        self.spare.get_mut(self.length..self.length + bytes.len())?.write_copy_of_slice(bytes);
        self.length += bytes.len();
        Some(())
    }

    /// The first `length` bytes of `source`. It is quickest if that goes on for a block.
    #[inline(always)]
    pub fn piece(&mut self, source: &[u8], length: usize) -> Option<()> {
        match source.first_chunk() {
            Some(block) if length <= BLOCK => self.short(block, length),
            _ => self.long(source.get(..length)?),
        }
    }

    /// A key and a value, each as a block and its length.
    #[inline(always)]
    pub(crate) fn member(
        &mut self,
        key: (&Block, usize),
        value: (&Block, usize),
        is_quoted: bool,
    ) -> Option<()> {
        let (start, length, quote) =
            (key.0.get(..key.1)?.len(), value.0.get(..value.1)?.len(), usize::from(is_quoted));
        let window = self.window()?;
        window[..BLOCK].write_copy_of_slice(key.0);
        window[start].write(b'"');
        window[start + quote..][..BLOCK].write_copy_of_slice(value.0);
        window[start + quote + length].write(b'"');
        self.length += start + length + 2 * quote;
        Some(())
    }
}

/// If this were inlined, the compiler would fold the block's copy into the same call to `memcpy`.
#[cold]
#[inline(never)]
fn copy(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    to.write_copy_of_slice(from);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_length_and_place_are_joined_or_taken_back() {
        let source: Vec<u8> = (0..100).collect();
        for (start, end) in (0..100).flat_map(|start| (start..=100).map(move |end| (start, end))) {
            let mut out = vec![200];
            assert!(!Room::fill(&mut out, 200, |room| room
                .word(&[1])
                .and(room.piece(&source[start..], 101 - start))));
            assert!(Room::fill(&mut out, 101, |room| room
                .piece(&source[start..], end - start)
                .and(room.word(&[201]))));
            assert_eq!(out, [&[200], &source[start..end], &[201]].concat());
        }
    }
}
