//! Numbers as exact decimal text.

use std::borrow::Cow;

use crate::simd::{Block, Simd};

/// Past this, spelling a number without its exponent would take unbounded memory.
const MAX_EXPONENT: i64 = 10_000;

/// Where the JSON number that starts at `at` ends.
#[inline(always)]
pub fn json_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let digits = |from: usize| Some(digits_end(bytes, from)).filter(|&end| end > from);
    at += usize::from(bytes.get(at) == Some(&b'-'));
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

/// Where the whole part and the fraction of the number that starts a block end, if it is spelled as in JSON and ends
/// inside the block. It takes no notice of an exponent.
#[inline(always)]
pub fn plain_ends(simd: Simd, block: &Block) -> Option<(usize, usize)> {
    let sign = usize::from(block[0] == b'-');
    let others = !simd.digits(block) & !(sign as u32);
    let whole = others.trailing_zeros() as usize;
    if whole == sign || block[sign] == b'0' && whole > sign + 1 {
        return None;
    }
    if *block.get(whole)? != b'.' {
        return Some((whole, whole));
    }
    let end = (others & others.wrapping_sub(1)).trailing_zeros() as usize;
    (end > whole + 1 && end < block.len()).then_some((whole, end))
}

/// Looks at eight bytes at once, since a loop over digits mispredicts its end.
#[inline(always)]
pub fn digits_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    while let Some(word) = bytes[at..].first_chunk().copied().map(u64::from_le_bytes) {
        let values = word ^ (ONES * 0x30);
        let over_nine = (values.wrapping_add(ONES * 0x76) | values) & (ONES * 0x80);
        if over_nine != 0 {
            return at + over_nine.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// The number that the first `length` bytes spell, which must be from 1 to 8 digits. A loop would mispredict its end.
#[inline(always)]
pub fn short_value(digits: [u8; 8], length: usize) -> u64 {
    let ones = (u64::from_le_bytes(digits) & 0x0f0f_0f0f_0f0f_0f0f) << (64 - 8 * length);
    let pairs = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff
}

#[inline]
pub fn is_json(text: &str) -> bool {
    json_end(text.as_bytes(), 0) == Some(text.len())
}

/// A number in any usual spelling (`+7`, `007`, `.5`, `1e3`) as a JSON number with no exponent.
/// Zeros at the end of the fraction are kept.
pub fn plain(text: &str) -> Option<Cow<'_, str>> {
    if is_json(text) && !text.bytes().any(|byte| byte | 0x20 == b'e') {
        return Some(Cow::Borrowed(text));
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponent = exponent.parse::<i64>().ok().filter(|e| (-MAX_EXPONENT..=MAX_EXPONENT).contains(e))?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let point = whole.len() as i64 + exponent;
    let zeros = |count: i64| "0".repeat(count.max(0) as usize);
    let padded = zeros(-point) + &digits + &zeros(point - digits.len() as i64);
    let (whole, fraction) = padded.split_at(point.max(0) as usize);
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    Some(Cow::Owned(format!("{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })))
}

/// The one spelling that equal [`plain`] numbers share: `1.50` gives `1.5`, and `-0.0` gives `0`.
pub fn shortest(plain: &str) -> &str {
    let trimmed = if plain.contains('.') { plain.trim_end_matches('0').trim_end_matches('.') } else { plain };
    if trimmed == "-0" { "0" } else { trimmed }
}

/// How many digits a [`plain`] number needs before and after its point.
pub fn digits(plain: &str) -> (usize, usize) {
    let unsigned = shortest(plain).trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    (whole.trim_start_matches('0').len(), fraction.len())
}

/// Whether `float`, printed to as many digits as `text` has, is the number in `text`.
pub(crate) fn float_holds(float: impl ryu::Float + std::fmt::LowerExp, text: &str) -> bool {
    let mut buffer = ryu::Buffer::new();
    let printed = buffer.format(float);
    if printed == text {
        return true;
    }
    let Some(wanted) = plain(text) else { return false };
    let equals = |printed: &str| plain(printed).is_some_and(|got| shortest(&got) == shortest(&wanted));
    let significant = wanted.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    equals(printed) || (significant < 800 && equals(&format!("{float:.*e}", significant.saturating_sub(1))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_end_at_any_other_byte() {
        for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..19).map(move |at| (byte, at))) {
            let mut bytes = *b"0123456789012345678";
            bytes[at] = byte;
            assert_eq!(digits_end(&bytes, 0), if byte.is_ascii_digit() { 19 } else { at });
        }
    }

    #[test]
    fn short_values_are_what_their_digits_spell() {
        for digits in ["99999999", "00000000", "12345678", "90817263"] {
            for length in 1..=8 {
                let bytes = format!("{:\u{7f}<8}", &digits[..length]).into_bytes();
                assert_eq!(Ok(short_value(bytes.try_into().unwrap(), length)), digits[..length].parse());
            }
        }
    }

    #[test]
    fn spellings_become_plain_digits() {
        let cases = [
            ("1.10", "1.10"),
            ("+007", "7"),
            ("-.5", "-0.5"),
            ("1.5e3", "1500"),
            ("12E-4", "0.0012"),
            ("5.", "5"),
        ];
        for (text, expected) in cases {
            assert_eq!(plain(text).as_deref(), Some(expected));
        }
        for text in ["", "-", ".", "1e", "1,5", " 1", "1e999999999", "NaN", "--1"] {
            assert_eq!(plain(text), None, "{text}");
        }
    }
}
