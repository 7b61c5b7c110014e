//! Reads the usual numbers and dates from text of up to 12 bytes, all bytes at once.
//!
//! Each function takes an Arrow view, which has the length in its low 32 bits and then the bytes.
//! It answers `None` to whatever is unusual, and leaves that to the full parsers.

use chrono::NaiveDate;

use super::Cell;
use super::bytes::INLINE;
use super::number::POWERS_OF_TEN;

/// A one in each byte.
const BYTES: u128 = u128::MAX / 0xFF;

/// Some text, with `b'0'` taken from each byte, so that a digit is its own value.
#[derive(Clone, Copy)]
struct Digits {
    bytes: u128,
    length: u32,
}

impl Digits {
    #[inline(always)]
    fn of(view: u128) -> Option<Self> {
        let length = Some(view as u32).filter(|length| (1..=INLINE as u32).contains(length))?;
        let zeros = (BYTES * u128::from(b'0')) >> (128 - 8 * length);
        Some(Digits { bytes: (view >> 32) ^ zeros, length })
    }

    /// The top bit of each byte that is no digit. A byte after such a one may have it too.
    #[inline(always)]
    fn others(self) -> u128 {
        (self.bytes.wrapping_add(BYTES * (0x7F - 9)) | self.bytes) & (BYTES * 0x80)
    }

    #[inline(always)]
    fn is(self, at: u32, byte: u8) -> bool {
        (self.bytes >> (8 * at)) as u8 == byte ^ b'0'
    }

    /// Neighbouring digits are joined in pairs, then in fours and in eights.
    #[inline(always)]
    fn value(self) -> u64 {
        let eight = |digits: u64| {
            let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
            let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
            fours.wrapping_mul(10_000 << 32 | 1) >> 32
        };
        let digits = self.bytes << (128 - 8 * self.length);
        eight(digits as u64) * 100_000_000 + eight((digits >> 64) as u64)
    }
}

/// The number that only digits spell, without a leading zero. No two texts give one number.
#[inline(always)]
pub(crate) fn numeral(view: u128) -> Option<Cell> {
    let digits = Digits::of(view)?;
    let has_leading_zero = digits.is(0, b'0') & (digits.length > 1);
    ((digits.others() == 0) & !has_leading_zero).then(|| digits.value().into())
}

/// Digits without a leading zero, perhaps after a minus sign and around a point.
pub(crate) struct ShortDecimal {
    units: i64,
    pub places: u32,
}

impl ShortDecimal {
    #[inline(always)]
    pub fn of(view: u128) -> Option<Self> {
        let mut digits = Digits::of(view)?;
        let is_negative = digits.is(0, b'-');
        if is_negative {
            digits = Digits { bytes: digits.bytes >> 8, length: digits.length - 1 };
        }
        let (others, mut whole, mut places) = (digits.others(), digits.length, 0);
        if others != 0 {
            whole = others.trailing_zeros() / 8;
            if others & (others - 1) != 0 || !digits.is(whole, b'.') || whole + 1 >= digits.length {
                return None;
            }
            let before = (1 << (8 * whole)) - 1;
            let bytes = digits.bytes & before | (digits.bytes >> 8) & !before;
            digits = Digits { bytes, length: digits.length - 1 };
            places = digits.length - whole;
        }
        if whole == 0 || (digits.is(0, b'0') & (whole > 1)) {
            return None;
        }
        let units = digits.value() as i64;
        Some(ShortDecimal { units: if is_negative { -units } else { units }, places })
    }

    /// As a count of `10^-scale`, if it has no more places than that.
    #[inline(always)]
    pub fn units_of(&self, scale: i8) -> Option<i128> {
        let zeros = u32::try_from(scale).ok()?.checked_sub(self.places)?;
        Some(i128::from(self.units) * POWERS_OF_TEN.get(zeros as usize)?)
    }

    /// The nearest double. Both parts of the quotient are exact, so it is rounded once.
    #[inline(always)]
    pub fn double(&self) -> f64 {
        self.units as f64 / POWERS_OF_TEN[self.places as usize] as i64 as f64
    }
}

/// The days since 1970 of a date such as `2026-12-31`.
#[inline(always)]
pub(crate) fn short_date(view: u128) -> Option<i32> {
    const DASHES: u128 = (1 << 32 | 1 << 56) * (b'-' ^ b'0') as u128;
    let text = Digits::of(view).filter(|text| text.length == 10)?;
    let digits = Digits { bytes: text.bytes ^ DASHES, ..text };
    if digits.others() != 0 || !text.is(4, b'-') || !text.is(7, b'-') {
        return None;
    }
    let number = digits.value();
    let [year, month, day] = [number / 1_000_000, number / 1000 % 1000, number % 1000];
    Some(NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?.to_epoch_days())
}

#[cfg(test)]
mod tests {
    use arrow_array::builder::make_view;
    use arrow_array::{StringArray, StringViewArray};
    use rand::prelude::*;

    use super::*;
    use crate::Side;
    use crate::cell::Encoder;
    use crate::rules::{Domain, FloatReading, FloatWidth};

    /// Numbers and dates, some with a character changed.
    fn texts() -> Vec<String> {
        let mut random = StdRng::seed_from_u64(1);
        let text = |_| {
            let number = random.random_range(-1e11..1e11) / 10f64.powi(random.random_range(0..13));
            let mut text: Vec<char> = match random.random_range(0..7) {
                places @ ..5 => format!("{number:.places$}"),
                _ => {
                    let [year, month, day] =
                        [10_000, 14, 33].map(|end| random.random_range(0..end));
                    format!("{year:04}-{month:02}-{day:02}")
                }
            }
            .chars()
            .collect();
            if let Some(letter) = text.get_mut(random.random_range(0..20)) {
                *letter = "0019.-+ ,/:e\0é".chars().choose(&mut random).unwrap();
            }
            text.into_iter().collect()
        };
        (0..20_000).map(text).collect()
    }

    #[test]
    fn views_give_the_cells_that_the_full_parsers_give() {
        let number = |scale| Domain::Number { scale, floats: FloatReading::Shortest };
        let (double, texts) = (Domain::Float { text_as: FloatWidth::Double }, texts());
        let (views, plain) =
            (StringViewArray::from(texts.clone()), StringArray::from(texts.clone()));
        for domain in
            [number(0), number(2), number(18), number(30), number(-1), double, Domain::WallClock]
        {
            let mut encoder = Encoder::new(&domain, Side::Old, 1);
            let cells =
                [encoder.cells(&views, 0..texts.len()), encoder.cells(&plain, 0..texts.len())];
            let wrong = (0..texts.len()).find(|&at| cells[0][at] != cells[1][at]);
            assert_eq!(wrong.map(|at| &texts[at]), None, "{domain:?}");
        }
    }

    #[test]
    fn only_a_number_s_own_spelling_is_a_numeral() {
        for text in texts() {
            let own =
                text.parse::<Cell>().ok().filter(|n| n.to_string() == text && text.len() <= INLINE);
            assert_eq!(numeral(make_view(text.as_bytes(), 0, 0)), own, "{text:?}");
        }
    }
}
