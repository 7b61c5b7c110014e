//! Dates and times as people write them.

use chrono::format::{Item, Numeric, Parsed, StrftimeItems};
use chrono::{Datelike, Month, NaiveDate, Weekday};

/// How a date that is all numbers is ordered. One that starts with four digits is always year first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// Only dates that are the same with the day or the month first are read.
    Evident,
    /// `25/03/2024`.
    DayFirst,
    /// `03/25/2024`.
    MonthFirst,
    /// `24-03-25`.
    YearFirst,
}

/// As in POSIX, a two-digit year from this one on is in the 1900s.
const PIVOT: u32 = 69;

/// Spreadsheets turn to the 1900s here already, so years between the two can mean either century.
const SPREADSHEET_PIVOT: u32 = 30;

pub(super) struct Read {
    pub text: String,
    /// Whether its century, or the place of its two-digit year, is a guess.
    pub has_unsure_year: bool,
}

impl DateOrder {
    pub(super) fn named(format: &str) -> Option<DateOrder> {
        let mut letters: Vec<u8> =
            format.to_lowercase().bytes().filter(u8::is_ascii_alphabetic).collect();
        letters.dedup();
        match letters.get(..3)? {
            b"dmy" => Some(DateOrder::DayFirst),
            b"mdy" => Some(DateOrder::MonthFirst),
            b"ymd" => Some(DateOrder::YearFirst),
            _ => None,
        }
    }
}

pub(super) fn plain(text: &str, order: DateOrder) -> Option<Read> {
    if let Some(text) = time(text) {
        return Some(Read { text, has_unsure_year: false });
    }
    let (first, rest) = token(text);
    let (first, rest) = if first.parse::<Weekday>().is_ok() { token(rest) } else { (first, rest) };
    let is_dashed = rest.starts_with('-');
    let (parts, rest) = match first.len() {
        8 | 14 if first.as_bytes()[0].is_ascii_digit() => (
            [&first[..4], &first[4..6], &first[6..8]],
            &text[text.len() - rest.len() - (first.len() - 8)..],
        ),
        _ => {
            let (second, rest) = token(rest);
            let (third, rest) = token(rest);
            ([first, second, third], rest)
        }
    };
    let is_name = |part: &str| part.starts_with(char::is_alphabetic);
    let [year, month, day] = match (parts, order) {
        ([year, month, day], _) if year.len() == 4 && !is_name(year) => [year, month, day],
        ([month, day, year], _) if is_name(month) => [year, month, day],
        ([year, month, day], DateOrder::YearFirst) if day.len() <= 2 => [year, month, day],
        ([day, month, year], _) if is_name(month) || day.parse::<u8>() == month.parse() => {
            [year, month, day]
        }
        ([day, month, year], DateOrder::DayFirst) => [year, month, day],
        ([month, day, year], DateOrder::MonthFirst) => [year, month, day],
        _ => return None,
    };
    let (year, has_unsure_year) = match (year.len(), year.parse::<u32>().ok()?) {
        (4, year) => (year, false),
        (2, short) => (
            short + if short < PIVOT { 2000 } else { 1900 },
            (SPREADSHEET_PIVOT..PIVOT).contains(&short) || (is_dashed && !is_name(month)),
        ),
        _ => return None,
    };
    let named =
        || if month.eq_ignore_ascii_case("sept") { Ok(Month::September) } else { month.parse() };
    let month = month.parse().ok().or_else(|| Some(named().ok()?.number_from_month()))?;
    let date = NaiveDate::from_ymd_opt(year as i32, month, day.parse().ok()?)?;
    let rest = rest.trim_start_matches([' ', ',', 'T', ':']);
    let text = match rest.strip_prefix("at ").unwrap_or(rest) {
        "" => date.to_string(),
        rest => format!("{date} {}", time(rest).or_else(|| time(&with_colons(rest)?))?),
    };
    Some(Read { text, has_unsure_year })
}

/// The next run of digits or of letters, and what follows it and any ordinal's ending.
fn token(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches([' ', '.', '/', '-', ',']);
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let (token, rest) =
        text.split_at(digits.max(text.bytes().take_while(u8::is_ascii_alphabetic).count()));
    let ordinal = ["st", "nd", "rd", "th"].iter().find_map(|ending| rest.strip_prefix(ending));
    (token, ordinal.filter(|_| digits <= 2).unwrap_or(rest))
}

/// A time on the 24-hour clock, with whatever zone follows it.
fn time(text: &str) -> Option<String> {
    let (hours, rest) = text.split_once(':')?;
    let hours: u8 = Some(hours).filter(|hours| hours.len() <= 2)?.parse().ok()?;
    let (clock, rest) =
        rest.split_at(rest.bytes().take_while(|byte| b"0123456789:.,".contains(byte)).count());
    let after = rest.trim_start();
    let half = ["am", "pm", "a.m.", "p.m."]
        .into_iter()
        .find(|half| after.get(..half.len()).is_some_and(|start| start.eq_ignore_ascii_case(half)));
    let (hours, zone) = match half {
        None => (hours, rest),
        Some(_) if !(1..=12).contains(&hours) => return None,
        Some(half) => {
            (hours % 12 + if half.starts_with('p') { 12 } else { 0 }, &after[half.len()..])
        }
    };
    // SQL Server puts a third colon before its milliseconds.
    let clock = match clock.rsplit_once(':') {
        Some((start, fraction)) if start.len() == 5 && matches!(fraction.len(), 3 | 7) => {
            format!("{start}.{fraction}")
        }
        _ => clock.into(),
    };
    Some(format!("{hours}:{clock}{}", if zone == " GMT" { " UTC" } else { zone }))
}

/// From `143000`, or from Oracle's `02.30.00`.
fn with_colons(text: &str) -> Option<String> {
    match text.as_bytes() {
        [_, _, b'.', _, _, b'.', ..] | [_, b'.', _, _, b'.', ..] => {
            Some(text.replacen('.', ":", 2))
        }
        bytes => (bytes.iter().take_while(|byte| byte.is_ascii_digit()).count() == 6)
            .then(|| format!("{}:{}:{}", &text[..2], &text[2..4], &text[4..])),
    }
}

pub(super) fn is_pattern(pattern: &str) -> bool {
    StrftimeItems::new(pattern).all(|item| item != Item::Error)
}

/// One pattern may serve all columns, so text that does not match it is read in its order.
pub(super) fn by_pattern(text: &str, pattern: &str) -> Option<String> {
    let matched = || {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, StrftimeItems::new(pattern)).ok()?;
        // %Y would take 24 for a year of the first century.
        let date = || parsed.to_naive_date().ok().filter(|date| date.year() >= 1000);
        Some(match (parsed.hour_mod_12(), parsed.offset()) {
            (None, _) => date()?.to_string(),
            _ if parsed.day().or(parsed.ordinal()).is_none() => {
                parsed.to_naive_time().ok()?.to_string()
            }
            (_, None) => format!("{} {}", date()?, parsed.to_naive_time().ok()?),
            _ => parsed.to_datetime().ok()?.to_string(),
        })
    };
    let order = StrftimeItems::new(pattern).find_map(|item| match item {
        Item::Numeric(Numeric::Day, _) => Some(DateOrder::DayFirst),
        Item::Numeric(Numeric::Month, _) => Some(DateOrder::MonthFirst),
        Item::Numeric(Numeric::Year | Numeric::YearMod100, _) => Some(DateOrder::YearFirst),
        _ => None,
    });
    matched().or_else(|| Some(plain(text, order.unwrap_or(DateOrder::Evident))?.text))
}
