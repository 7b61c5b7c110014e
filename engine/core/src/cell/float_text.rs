//! Text against a float. Many numbers round to one float, but only those that print it are the same.

use half::f16;

use super::number::{float_cell, parse_exact, shortest_half};
use super::{Cell, hash_cells};
use crate::rules::FloatWidth;

/// Text is a float only if it is a correct printing of it, unless it `rounds` to the nearest.
pub(super) fn parse(text: &[u8], width: FloatWidth, rounds: bool, seed: u64) -> Option<Cell> {
    let spelled = str::from_utf8(text).ok()?;
    // Any decimal with this many digits survives a trip through a normal float of the width.
    let (nearest, sure_digits, least): (f64, usize, f64) = match width {
        FloatWidth::Half => {
            (f16::from_f64(spelled.parse().ok()?).into(), 3, f16::MIN_POSITIVE.into())
        }
        FloatWidth::Single => (spelled.parse::<f32>().ok()?.into(), 6, f32::MIN_POSITIVE.into()),
        FloatWidth::Double => (spelled.parse().ok()?, 15, f64::MIN_POSITIVE),
    };
    let is_sure = |length: usize| length == 0 || (length <= sure_digits && nearest.abs() >= least);
    let is_that_float = match nearest.is_finite() {
        false => !text.iter().any(u8::is_ascii_digit),
        true => {
            rounds
                || is_sure(text.len())
                || is_sure(significant(spelled).len())
                || is_printing_of(nearest, width, spelled)
        }
    };
    Some(if is_that_float {
        float_cell(nearest)
    } else {
        hash_cells(&[parse_exact(text, 0, seed)?], seed)
    })
}

/// From a number's first digit that is not zero to its last, with any point between them.
fn significant(number: &str) -> &[u8] {
    let mantissa = number.as_bytes().split(|byte| byte | 0x20 == b'e').next().unwrap_or_default();
    let is_digit = |byte: &u8| matches!(byte, b'1'..=b'9');
    let span = mantissa.iter().position(is_digit).zip(mantissa.iter().rposition(is_digit));
    span.map_or(&[], |(first, last)| &mantissa[first..=last])
}

/// Whether text that rounds to a float is its shortest form, or its value rounded to the text's digits.
fn is_printing_of(float: f64, width: FloatWidth, text: &str) -> bool {
    fn digits(number: &str) -> impl Iterator<Item = &u8> {
        significant(number).iter().filter(|byte| **byte != b'.')
    }
    let is_own = |printed: &str| {
        significant(printed) == significant(text) || digits(printed).eq(digits(text))
    };
    let mut buffer = ryu::Buffer::new();
    let shortest = match width {
        FloatWidth::Half => buffer.format_finite(shortest_half(f16::from_f64(float))),
        FloatWidth::Single => buffer.format_finite(float as f32),
        FloatWidth::Double => buffer.format_finite(float),
    };
    if is_own(shortest) || is_own(buffer.format_finite(float)) {
        return true;
    }
    // A double has at most 767 significant digits.
    let places = digits(text).count().clamp(1, 800) - 1;
    let rounded = |float: f64| format!("{float:.places$e}");
    // Programs round an exact half either way.
    let is_half = || {
        let finer = format!("{float:.*e}", places + 20);
        digits(&finer).skip(places + 1).eq(b"5")
    };
    float != 0.0
        && (is_own(&rounded(float))
            || (is_half()
                && [float.next_down(), float.next_up()]
                    .into_iter()
                    .any(|near| is_own(&rounded(near)))))
}
