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

/// Most numbers fit a narrower integer, whose division is many times faster.
fn div_rem(dividend: i256, divisor: i256) -> Option<(i256, i256)> {
    let quotient = match dividend.to_i128().zip(divisor.to_i128()) {
        Some((dividend, divisor)) => i256::from_i128(dividend.checked_div(divisor)?),
        None => dividend.checked_div(divisor)?,
    };
    Some((quotient, dividend.wrapping_sub(quotient.wrapping_mul(divisor))))
}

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
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
            None => (text, 0),
        };
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, all_places) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let places = all_places.trim_end_matches('0');
        let mut units = (whole.len() + all_places.len() > 0).then_some(i256::ZERO)?;
        for digits in whole.as_bytes().chunks(18).chain(places.as_bytes().chunks(18)) {
            let word = digits.iter().try_fold(0, |word, digit| {
                digit.is_ascii_digit().then(|| word * 10 + i64::from(digit - b'0'))
            })?;
            units =
                units.checked_mul(power_of_ten(digits.len() as i32)?)?.checked_add(word.into())?;
        }
        let scale = i32::try_from(places.len()).ok()? - i32::from(exponent);
        Some(Exact { units: if mantissa.starts_with('-') { -units } else { units }, scale })
    }

    pub fn at_scale(self, scale: i32, rounding: Rounding) -> Option<Exact> {
        let units = match scale.checked_sub(self.scale)? {
            zeros if zeros == 0 || self.units == i256::ZERO => self.units,
            zeros @ 1.. => self.units.checked_mul(power_of_ten(zeros)?)?,
            zeros => divide(self.units, power_of_ten(-zeros).unwrap_or(i256::MAX), rounding)?,
        };
        Some(Exact { units, scale })
    }

    /// Without zeros at the end of its places.
    pub fn trimmed(mut self) -> Exact {
        for zeros in [32, 16, 8, 4, 2, 1] {
            // A multiple of a power of ten is one of that power of two.
            if self.scale >= zeros && self.units.trailing_zeros() as i32 >= zeros {
                self = self.at_scale(self.scale - zeros, Rounding::Never).unwrap_or(self);
            }
        }
        self
    }

    fn digits(self) -> i32 {
        let size = self.units.wrapping_abs();
        POWERS_OF_TEN.partition_point(|power| *power <= size) as i32
    }

    /// Applies an operation to the units of both, at one scale.
    pub fn aligned(self, other: Exact, work: fn(i256, i256) -> Option<i256>) -> Option<Exact> {
        let scale = self.scale.max(other.scale);
        let [own, other] = [self, other].map(|number| number.at_scale(scale, Rounding::Never));
        Some(Exact { units: work(own?.units, other?.units)?, scale })
    }

    pub fn times(self, other: Exact) -> Option<Exact> {
        let units = self.units.checked_mul(other.units)?;
        let product = Exact { units, scale: self.scale + other.scale };
        let at = |rounding| product.at_scale(product.scale.min(PLACES), rounding);
        at(Rounding::Never).or_else(|| at(Rounding::Nearest)?.if_significant())
    }

    /// The quotient has as many places as PostgreSQL gives it, so that the two agree to the last digit.
    pub fn over(self, other: Exact) -> Option<Exact> {
        let [(own_weight, own_lead), (weight, lead)] = [self.lead()?, other.lead()?];
        let weight = own_weight - weight - i32::from(own_lead <= lead);
        let scale = (SIGNIFICANT - 4 * weight).max(self.scale).max(other.scale).clamp(0, PLACES);
        let dividend = self.at_scale(scale + other.scale, Rounding::Never)?.units;
        let by = |rounding| Some(Exact { units: divide(dividend, other.units, rounding)?, scale });
        by(Rounding::Nearest)?.if_significant().or_else(|| by(Rounding::Never))
    }

    /// In base 10,000: the place of the first digit, and that digit.
    fn lead(self) -> Option<(i32, i256)> {
        if self.units == i256::ZERO {
            return Some((0, i256::ZERO));
        }
        let weight = (self.digits() - 1 - self.scale).div_euclid(4);
        Some((weight, self.at_scale(-4 * weight, Rounding::TowardZero)?.units.wrapping_abs()))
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
