//! Exact decimal numbers. Those of up to 18 digits need no allocation.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use cdm_stream::number;
use num_bigint::BigInt;

use crate::fault::{Fault, Outcome, fault};

/// Past this, arithmetic would take more than linear time. It is also below the stream's limit on integers.
pub const MAX_DIGITS: usize = 4_000;
const SMALL_DIGITS: u32 = 18;
/// The significant digits that a quotient keeps when it does not end.
const QUOTIENT_DIGITS: i64 = 20;

#[derive(Debug, Clone)]
pub enum Decimal {
    Small(Small),
    Big(Box<BigDecimal>),
}

/// `units` divided by ten to the `scale`, which is at most 18.
#[derive(Debug, Clone, Copy)]
pub struct Small {
    units: i64,
    scale: u32,
}

const POWERS: [i64; 19] = {
    let mut powers = [1; 19];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Small {
    /// Reads up to 18 digits with an optional minus and point.
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        if digits.len() > SMALL_DIGITS as usize || !digits.first()?.is_ascii_digit() {
            return None;
        }
        let (mut units, mut scale) = (0, None);
        for (at, byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
                b'.' if scale.is_none() => scale = Some((digits.len() - at - 1) as u32),
                _ => return None,
            }
        }
        Some(Self {
            units: if digits.len() < text.len() { -units } else { units },
            scale: scale.unwrap_or(0),
        })
    }

    /// They may have at most 18 digits together.
    #[inline]
    pub fn from_parts(whole: i64, fraction: i64, scale: u32) -> Self {
        Self { units: whole * POWERS[scale as usize] + fraction, scale }
    }

    /// Both numbers in units of the finer scale, and that scale.
    #[inline]
    fn align(self, other: Self) -> (i128, i128, u32) {
        let scale = self.scale.max(other.scale);
        let units = |n: Self| i128::from(n.units) * i128::from(POWERS[(scale - n.scale) as usize]);
        (units(self), units(other), scale)
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        let (left, right, _) = self.align(other);
        left.cmp(&right)
    }
}

impl From<i64> for Decimal {
    fn from(units: i64) -> Self {
        Self::Small(Small { units, scale: 0 })
    }
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(small) = Small::parse(text) {
            return Some(Self::Small(small));
        }
        let plain = number::plain(text).filter(|plain| plain.len() <= MAX_DIGITS)?;
        Self::from_big(plain.parse().ok()?).ok()
    }

    /// The shortest digits that name the double.
    pub fn from_double(double: f64) -> Outcome<Self> {
        Self::parse(&double.to_string()).ok_or_else(|| Fault::new("NaN and infinity are not decimal numbers"))
    }

    fn from_units(units: i128, scale: u32) -> Self {
        match i64::try_from(units) {
            Ok(units) if scale <= SMALL_DIGITS => Self::Small(Small { units, scale }),
            _ => Self::Big(Box::new(BigDecimal::new(units.into(), scale.into()))),
        }
    }

    fn from_big(big: BigDecimal) -> Outcome<Self> {
        let big = if big.fractional_digit_count() < 0 { big.with_scale(0) } else { big };
        let (units, scale) = big.as_bigint_and_scale();
        if let (Some(units), true) = (units.to_i64(), scale <= SMALL_DIGITS.into()) {
            return Ok(Self::Small(Small { units, scale: scale as u32 }));
        }
        if big.digits().max(scale as u64) > MAX_DIGITS as u64 {
            fault!("the result has more than {MAX_DIGITS} digits");
        }
        Ok(Self::Big(Box::new(big)))
    }

    fn big(&self) -> BigDecimal {
        match self {
            Self::Small(small) => BigDecimal::new(small.units.into(), small.scale.into()),
            Self::Big(big) => (**big).clone(),
        }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Small(left), Self::Small(right)) => left.compare(*right),
            _ => self.big().cmp(&other.big()),
        }
    }

    pub fn sign(&self) -> Ordering {
        self.compare(&0.into())
    }

    pub fn negated(&self) -> Self {
        match self {
            Self::Small(small) => Self::from_units(-i128::from(small.units), small.scale),
            Self::Big(big) => Self::Big(Box::new(-&**big)),
        }
    }

    /// Applies an operation to the units of both numbers at their finer scale.
    fn aligned(
        &self,
        other: &Self,
        small: fn(i128, i128) -> i128,
        big: fn(BigInt, BigInt) -> BigInt,
    ) -> Outcome<Self> {
        if let (Self::Small(left), Self::Small(right)) = (self, other) {
            let (left, right, scale) = left.align(*right);
            return Ok(Self::from_units(small(left, right), scale));
        }
        let scale = self.scale().max(other.scale());
        let units = |number: &Self| number.big().with_scale(scale).into_bigint_and_scale().0;
        Self::from_big(BigDecimal::new(big(units(self), units(other)), scale))
    }

    pub fn plus(&self, other: &Self) -> Outcome<Self> {
        self.aligned(other, |left, right| left + right, |left, right| left + right)
    }

    /// The divisor is not zero.
    pub fn remainder(&self, other: &Self) -> Outcome<Self> {
        self.aligned(other, |left, right| left % right, |left, right| left % right)
    }

    pub fn times(&self, other: &Self) -> Outcome<Self> {
        if let (Self::Small(left), Self::Small(right)) = (self, other) {
            let units = i128::from(left.units) * i128::from(right.units);
            return Ok(Self::from_units(units, left.scale + right.scale));
        }
        let units = |number: &Self| number.big().into_bigint_and_scale().0;
        Self::from_big(BigDecimal::new(units(self) * units(other), self.scale() + other.scale()))
    }

    /// The exact quotient where it ends, with at least the dividend's scale. The divisor is not zero.
    pub fn divided(&self, other: &Self) -> Outcome<Self> {
        if let (Self::Small(left), Self::Small(right)) = (self, other) {
            let mut dividend = i128::from(left.units) * i128::from(POWERS[right.scale as usize]);
            for scale in left.scale..=SMALL_DIGITS {
                if dividend % i128::from(right.units) == 0 {
                    return Ok(Self::from_units(dividend / i128::from(right.units), scale));
                }
                let Some(finer) = dividend.checked_mul(10) else { break };
                dividend = finer;
            }
        }
        let (left, right) = (self.big(), other.big());
        // Each digit of the divisor holds fewer than four factors of two, and each of those adds a place.
        let extra = 4 * right.digits() as i64 + QUOTIENT_DIGITS + 1;
        let dividend = left.with_scale(self.scale() + other.scale() + extra).into_bigint_and_scale().0;
        let divisor = right.into_bigint_and_scale().0;
        let is_exact = (&dividend % &divisor).is_zero();
        let quotient = BigDecimal::new(dividend / divisor, self.scale() + extra);
        let scale = match is_exact {
            true => quotient.normalized().fractional_digit_count(),
            false => QUOTIENT_DIGITS - (quotient.digits() as i64 - quotient.fractional_digit_count()),
        };
        Self::from_big(quotient.with_scale_round(scale.max(self.scale()), RoundingMode::HalfUp))
    }

    /// Rounds to exactly `places` after the point; fewer than none round to tens, hundreds, ...
    pub fn rounded(&self, places: i64, mode: RoundingMode) -> Outcome<Self> {
        if let (Self::Small(small), RoundingMode::HalfUp, 0..=18) = (self, mode, places) {
            let (units, step, _) = small.align(Small { units: 1, scale: places as u32 });
            return Ok(Self::from_units((units + step / 2 * units.signum()) / step, places as u32));
        }
        if places.unsigned_abs() > MAX_DIGITS as u64 {
            fault!("at most {MAX_DIGITS} places are allowed");
        }
        Self::from_big(self.big().with_scale_round(places, mode))
    }

    fn scale(&self) -> i64 {
        match self {
            Self::Small(small) => small.scale.into(),
            Self::Big(big) => big.fractional_digit_count(),
        }
    }

    /// The whole part, if it fits.
    pub fn truncated(&self) -> Option<i64> {
        match self {
            Self::Small(small) => Some(small.units / POWERS[small.scale as usize]),
            Self::Big(big) => big.with_scale(0).to_i64(),
        }
    }

    pub fn push(&self, out: &mut String) {
        let (mut buffer, long) = (itoa::Buffer::new(), std::cell::OnceCell::new());
        let (is_negative, digits) = match self {
            Self::Small(small) => (small.units < 0, buffer.format(small.units.unsigned_abs())),
            Self::Big(big) => (
                big.is_negative(),
                long.get_or_init(|| big.as_bigint_and_scale().0.abs().to_string()).as_str(),
            ),
        };
        let scale = self.scale() as usize;
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        out.push_str(if is_negative { "-" } else { "" });
        out.push_str(if whole.is_empty() { "0" } else { whole });
        if scale > 0 {
            out.push('.');
            out.extend(std::iter::repeat_n('0', scale - fraction.len()));
            out.push_str(fraction);
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        self.push(&mut text);
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_big_numbers_give_the_same_digits() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut number = || {
            let units = random.i64(..) >> random.u32(0..64);
            Decimal::Small(Small { units, scale: random.u32(0..=SMALL_DIGITS) })
        };
        for _ in 0..2000 {
            let (left, right) = (number(), number());
            let big = Decimal::Big(Box::new(left.big()));
            assert_eq!(left.compare(&right), big.compare(&right));
            assert_eq!(Decimal::parse(&left.text()).unwrap().text(), big.text());
            let rounded = |number: &Decimal| number.rounded(3, RoundingMode::HalfUp).unwrap().text();
            assert_eq!(rounded(&left), rounded(&big));
            for operation in [Decimal::plus, Decimal::times, Decimal::remainder, Decimal::divided] {
                if right.sign().is_ne() {
                    let [small, big] = [&left, &big].map(|left| operation(left, &right).unwrap().text());
                    assert_eq!(small, big, "{left:?} {right:?}");
                }
            }
        }
    }
}
