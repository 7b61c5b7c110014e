//! Numbers with a decimal comma, thousands separators, or an accountant's sign.

const SEPARATORS: [char; 8] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

pub(super) fn plain(text: &str, decimal: char) -> Option<String> {
    let negated = text
        .strip_prefix(['-', '\u{2212}'])
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negated.or(text.strip_prefix('+')).unwrap_or(text);
    let sign = if negated.is_some() { "-" } else { "" };
    if unsigned.starts_with(char::is_alphabetic) {
        return unsigned.parse::<f64>().is_ok().then(|| format!("{sign}{unsigned}"));
    }
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let is_number = is_digits(fraction)
        && (is_digits(whole) || is_grouped(whole))
        && whole.len() + fraction.len() > 0
        && exponent.get(1..).is_none_or(|power| power.parse::<i32>().is_ok());
    is_number.then(|| {
        let mut plain = String::from(sign);
        plain.extend(whole.chars().filter(char::is_ascii_digit));
        plain.extend((!fraction.is_empty()).then_some('.'));
        plain + fraction + exponent
    })
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// In threes, or as in India in twos before the last three.
fn is_grouped(whole: &str) -> bool {
    let Some(separator) = whole.chars().find(|other| SEPARATORS.contains(other)) else {
        return false;
    };
    let groups: Vec<&str> = whole.split(separator).collect();
    let [first, middle @ .., last] = &groups[..] else { return false };
    let is_in =
        |size| (1..=size).contains(&first.len()) && middle.iter().all(|group| group.len() == size);
    groups.iter().all(|group| is_digits(group))
        && !first.starts_with('0')
        && last.len() == 3
        && (is_in(3) || is_in(2))
}
