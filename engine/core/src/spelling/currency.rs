//! Currency signs around numbers.

/// Unicode's currency symbols, but for those of ancient scripts.
fn is_sign(letter: char) -> bool {
    matches!(letter, '$' | '¢'..='¥' | '֏' | '؋' | '৲' | '৳' | '૱' | '௹' | '฿' | '៛')
        || matches!(
            letter,
            '\u{20a0}'..='\u{20cf}' | '\u{fdfc}' | '﹩' | '＄' | '￠' | '￡' | '￥' | '￦'
        )
}

/// The sign that stands before or after all the digits, and the text without it.
pub(super) fn split(text: &str) -> Option<(char, String)> {
    let (at, sign) = text.char_indices().find(|(_, letter)| is_sign(*letter))?;
    let sides = [text[..at].trim(), text[at + sign.len_utf8()..].trim()];
    let [before, after] = sides.map(|side| side.bytes().any(|byte| byte.is_ascii_digit()));
    (before != after).then(|| (sign, sides.concat()))
}

/// Where yen, yuan and won are written, a comma only ever marks thousands.
pub(super) fn rules_out_decimal_comma(sign: char) -> bool {
    matches!(sign, '¥' | '￥' | '₩' | '￦')
}
