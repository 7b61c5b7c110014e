//! One exact number, and its arithmetic. `None` means that the result does not fit.

use std::fmt;
use std::sync::LazyLock;

use arrow_buffer::i256;

/// The most places that a result has.
pub(super) const PLACES: i32 = 38;

/// The fewest significant digits that a rounded result keeps.
const SIGNIFICANT: i32 = 16;

static POWERS_OF_TEN: LazyLock<Vec<i256>> = LazyLock::new(|| {
    std::iter::successors(Some(i256::ONE), |power| power.checked_mul(i256::from(10))).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rounding {
    Never,
    /// Halves go away from zero.
    Nearest,
    TowardZero,
    Floor,
    Ceiling,
}

/// `units` times `10^-scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Exact {
    pub units: i256,
    pub scale: i32,
}

pub(super) fn power_of_ten(zeros: i32) -> Option<i256> {
    POWERS_OF_TEN.get(usize::try_from(zeros).ok()?).copied()
}

/// For each power of five: its inverse modulo 2^256, and the largest quotient that it can give.
static FIFTHS: LazyLock<Vec<[i256; 2]>> = LazyLock::new(|| {
    let describe = |(zeros, power): (usize, &i256)| {
        let power = *power >> zeros as u8;
        // Each of Newton's steps doubles the bits that are right.
        let step = |inverse: i256, _| {
            inverse.wrapping_mul(i256::from(2).wrapping_sub(power.wrapping_mul(inverse)))
        };
        [(0..8).fold(i256::ONE, step), i256::MAX / power]
    };
    POWERS_OF_TEN.iter().enumerate().map(describe).collect()
});

/// Divides a multiple of a power of ten by that, with a multiplication. Any other number gives `None`.
#[inline]
fn without_zeros(units: i256, zeros: i32) -> Option<i256> {
    let [inverse, most] =
        FIFTHS.get(zeros as usize).filter(|_| units.trailing_zeros() >= zeros as u32)?;
    let quotient = (units.wrapping_abs() >> zeros as u8).wrapping_mul(*inverse);
    (!quotient.is_negative() && quotient <= *most)
        .then(|| if units.is_negative() { -quotient } else { quotient })
}

/// Most numbers fit a narrower integer, in which all is many times faster.
#[inline]
fn narrow(units: i256) -> Option<i64> {
    units.to_i128()?.try_into().ok()
}

#[inline]
fn multiply(left: i256, right: i256) -> Option<i256> {
    match narrow(left).zip(narrow(right)) {
        Some((left, right)) => Some(i256::from_i128(i128::from(left) * i128::from(right))),
        None => left.checked_mul(right),
    }
}

#[inline]
fn div_rem(dividend: i256, divisor: i256) -> Option<(i256, i256)> {
    let Some((dividend, divisor)) = dividend.to_i128().zip(divisor.to_i128()) else {
        let quotient = dividend.checked_div(divisor)?;
        return Some((quotient, dividend.wrapping_sub(quotient.wrapping_mul(divisor))));
    };
    let quotient = dividend.checked_div(divisor)?;
    Some((i256::from_i128(quotient), i256::from_i128(dividend - quotient * divisor)))
}

#[inline]
fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    let (quotient, rest) = div_rem(dividend, divisor)?;
    let is_negative = dividend.is_negative() != divisor.is_negative();
    let moves_away = match rounding {
        _ if rest == i256::ZERO => false,
        Rounding::Never => return None,
        Rounding::Nearest => rest.wrapping_abs() >= divisor.wrapping_abs() - rest.wrapping_abs(),
        Rounding::TowardZero => false,
        Rounding::Floor => is_negative,
        Rounding::Ceiling => !is_negative,
    };
    quotient.checked_add(i256::from(i32::from(moves_away) * if is_negative { -1 } else { 1 }))
}

impl Exact {
    pub fn parse(text: &str) -> Option<Exact> {
        let unsigned = text.strip_prefix('-').or(text.strip_prefix('+')).unwrap_or(text).as_bytes();
        let digits = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (whole, rest) = unsigned.split_at(digits(unsigned));
        let (all_places, rest) =
            rest.strip_prefix(b".").map_or((&[][..], rest), |rest| rest.split_at(digits(rest)));
        let exponent: i16 = match rest {
            _ if whole.is_empty() && all_places.is_empty() => return None,
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse().ok()?,
            _ => return None,
        };
        let places = &all_places
            [..all_places.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)];
        let (mut units, mut word, mut length) = (i256::ZERO, 0i64, 0);
        for digit in whole.iter().chain(places) {
            if length == 18 {
                (units, word, length) = (units.checked_add(word.into())?, 0, 0);
            }
            (word, length) = (word * 10 + i64::from(digit - b'0'), length + 1);
            if units != i256::ZERO {
                units = units.checked_mul(10.into())?;
            }
        }
        let (units, scale) = (
            units.checked_add(word.into())?,
            i32::try_from(places.len()).ok()? - i32::from(exponent),
        );
        Some(Exact { units: if text.starts_with('-') { -units } else { units }, scale })
    }

    #[inline]
    pub fn at_scale(self, scale: i32, rounding: Rounding) -> Option<Exact> {
        let units = match scale.checked_sub(self.scale)? {
            zeros if zeros == 0 || self.units == i256::ZERO => self.units,
            zeros @ 1.. => multiply(self.units, power_of_ten(zeros)?)?,
            zeros if rounding == Rounding::Never => without_zeros(self.units, -zeros)?,
            zeros => divide(self.units, power_of_ten(-zeros).unwrap_or(i256::MAX), rounding)?,
        };
        Some(Exact { units, scale })
    }

    /// Without zeros at the end of its places.
    pub fn trimmed(mut self) -> Exact {
        for zeros in [32, 16, 8, 4, 2, 1] {
            if self.scale >= zeros
                && let Some(units) = without_zeros(self.units, zeros)
            {
                self = Exact { units, scale: self.scale - zeros };
            }
        }
        self
    }

    fn digits(self) -> i32 {
        let size = self.units.wrapping_abs();
        match size.to_i128() {
            Some(size) => size.checked_ilog10().map_or(0, |zeros| zeros as i32 + 1),
            None => POWERS_OF_TEN.partition_point(|power| *power <= size) as i32,
        }
    }

    /// Applies an operation to the units of both, at one scale.
    pub fn aligned(self, other: Exact, work: fn(i256, i256) -> Option<i256>) -> Option<Exact> {
        let scale = self.scale.max(other.scale);
        let [own, other] = [self, other].map(|number| number.at_scale(scale, Rounding::Never));
        Some(Exact { units: work(own?.units, other?.units)?, scale })
    }

    pub fn times(self, other: Exact) -> Option<Exact> {
        let units = multiply(self.units, other.units)?;
        let product = Exact { units, scale: self.scale + other.scale };
        let at = |rounding| product.at_scale(product.scale.min(PLACES), rounding);
        at(Rounding::Never).or_else(|| at(Rounding::Nearest)?.if_significant())
    }

    /// The quotient has as many places as PostgreSQL gives it, so that the two agree to the last digit.
    pub fn over(self, other: Exact) -> Option<Exact> {
        let [own_weight, weight] = [self.weight(), other.weight()];
        let is_smaller = self.lead(own_weight)? <= other.lead(weight)?;
        let weight = own_weight - weight - i32::from(is_smaller);
        let scale = (SIGNIFICANT - 4 * weight).max(self.scale).max(other.scale).clamp(0, PLACES);
        let dividend = self.at_scale(scale + other.scale, Rounding::Never)?.units;
        let by = |rounding| Some(Exact { units: divide(dividend, other.units, rounding)?, scale });
        by(Rounding::Nearest)?.if_significant().or_else(|| by(Rounding::Never))
    }

    /// The place of its first digit in base 10,000.
    fn weight(self) -> i32 {
        if self.units == i256::ZERO { 0 } else { (self.digits() - 1 - self.scale).div_euclid(4) }
    }

    /// That digit.
    fn lead(self, weight: i32) -> Option<i64> {
        let (size, zeros) = (self.units.wrapping_abs(), self.scale + 4 * weight);
        match narrow(size).zip(10i64.checked_pow(zeros.unsigned_abs())) {
            Some((size, power)) => {
                if zeros < 0 {
                    size.checked_mul(power)
                } else {
                    Some(size / power)
                }
            }
            None => narrow(
                Exact { units: size, ..self }.at_scale(-4 * weight, Rounding::TowardZero)?.units,
            ),
        }
    }

    fn if_significant(self) -> Option<Exact> {
        (self.digits() >= SIGNIFICANT).then_some(self)
    }
}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, places) = (self.units.wrapping_abs(), self.scale.max(0) as usize);
        let digits = size.to_i128().map_or_else(|| size.to_string(), |size| size.to_string());
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
        f.write_str(if self.units.is_negative() { "-" } else { "" })?;
        f.write_str(if whole.is_empty() { "0" } else { whole })?;
        match self.scale {
            1.. => write!(f, ".{fraction:0>places$}"),
            _ if size == i256::ZERO => Ok(()),
            zeros => (zeros..0).try_for_each(|_| f.write_str("0")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_numbers_keep_every_digit_and_lose_only_their_last_zeros() {
        let long = "1234567890".repeat(7);
        for (text, plain) in [
            (format!("-{long}.500"), format!("-{long}.5")),
            (format!("{long}e-60"), format!("{}.{}", &long[..10], &long[10..69])),
            ("+.0625".into(), "0.0625".into()),
            ("32e-5".into(), "0.00032".into()),
            ("-0.0".into(), "0".into()),
        ] {
            assert_eq!(Exact::parse(&text).unwrap().trimmed().to_string(), plain);
        }
        assert_eq!(["", ".", "1e", "--1", "1 0", &long.repeat(2)].map(Exact::parse), [None; 6]);
    }

    /// The quotients are PostgreSQL's.
    #[test]
    fn a_quotient_keeps_sixteen_digits_or_fails() {
        for (dividend, divisor, quotient) in [
            ("1", "3", Some("0.33333333333333333333")),
            ("10", "3", Some("3.3333333333333333")),
            ("-2", "3", Some("-0.66666666666666666667")),
            ("7", "365", Some("0.01917808219178082192")),
            ("1e20", "7", Some("14285714285714285714")),
            ("1e-30", "4", Some("0.00000000000000000000000000000025")),
            ("1e-30", "3", None),
            ("1", "0", None),
        ] {
            let [dividend, divisor] = [dividend, divisor].map(|text| Exact::parse(text).unwrap());
            let found = dividend.over(divisor).map(|found| found.trimmed().to_string());
            assert_eq!(found.as_deref(), quotient);
        }
    }
}
