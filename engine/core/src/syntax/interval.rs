//! Intervals in PostgreSQL's styles and in ISO 8601. One that would need rounding is not read.

use std::fmt;

use super::{is_space, take};

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;

/// PostgreSQL counts a fraction of a month in days, at this rate.
const DAYS_IN_A_MONTH: i128 = 30;

/// Enough for any interval, and few enough that no product overflows.
const MOST_DIGITS: usize = 22;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Interval {
    /// Months, days and nanoseconds.
    Finite([i128; 3]),
    Infinite {
        is_negative: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Years(i128),
    Month,
    Days(i128),
    Nanoseconds(i128),
}

const UNITS: [(Unit, &[&str]); 12] = [
    (Unit::Days(1), &["day", "days", "d"]),
    (Unit::Month, &["mon", "mons", "month", "months"]),
    (Unit::Years(1), &["year", "years", "y", "yr", "yrs"]),
    (Unit::Nanoseconds(HOUR), &["hour", "hours", "h", "hr", "hrs"]),
    (Unit::Nanoseconds(MINUTE), &["min", "mins", "minute", "minutes", "m"]),
    (Unit::Nanoseconds(SECOND), &["sec", "secs", "second", "seconds", "s"]),
    (Unit::Nanoseconds(1_000_000), &["ms", "msec", "msecs", "millisecond", "milliseconds"]),
    (Unit::Nanoseconds(1_000), &["us", "usec", "usecs", "microsecond", "microseconds"]),
    (Unit::Days(7), &["week", "weeks", "w"]),
    (Unit::Years(10), &["decade", "decades", "dec", "decs"]),
    (Unit::Years(100), &["century", "centuries", "c", "cent"]),
    (Unit::Years(1000), &["millennium", "millennia", "mil", "mils"]),
];

/// The months, days and nanoseconds of a finite interval.
pub fn parse_interval(text: &str) -> Option<[i128; 3]> {
    if let Interval::Finite(parts) = Interval::parse(text)? { Some(parts) } else { None }
}

impl Interval {
    pub fn of_nanoseconds(nanoseconds: i128) -> Self {
        Self::Finite([0, 0, nanoseconds])
    }

    /// From the bytes of a [`crate::PACKED_INTERVAL`].
    pub fn unpacked(packed: &[u8]) -> Self {
        let part =
            |at: usize| i32::from_le_bytes(std::array::from_fn(|byte| packed[4 * at + byte]));
        Self::Finite([part(0).into(), part(1).into(), i128::from(part(2)) * 1_000_000])
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_matches(is_space);
        let mut unsigned = text;
        let sign = sign(&mut unsigned).unwrap_or(1);
        if unsigned.eq_ignore_ascii_case("infinity") {
            return Some(Self::Infinite { is_negative: sign < 0 });
        }
        Some(Self::Finite(match unsigned.strip_prefix('P') {
            Some(designated) => iso(designated)?.map(|part| sign * part),
            None => words(text)?,
        }))
    }
}

/// `1Y2M3DT4H5M6.5S`.
fn iso(text: &str) -> Option<[i128; 3]> {
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let of_date =
        [('Y', Unit::Years(1)), ('M', Unit::Month), ('W', Unit::Days(7)), ('D', Unit::Days(1))];
    let of_time = [('H', HOUR), ('M', MINUTE), ('S', SECOND)]
        .map(|(letter, size)| (letter, Unit::Nanoseconds(size)));
    let mut sum = Sum::default();
    for (mut text, units) in [(date, &of_date[..]), (time, &of_time)] {
        while !text.is_empty() {
            let amount = Amount::read(&mut text)?;
            let (_, unit) = units.iter().find(|(letter, _)| text.starts_with(*letter))?;
            sum.add(amount, *unit)?;
            text = &text[1..];
        }
    }
    sum.total()
}

/// `@ 1 year 2 mons ago`, `-3 days +04:05:06`, or SQL's `+1-2 -3 +4:05:06`.
fn words(text: &str) -> Option<[i128; 3]> {
    let text = text.strip_prefix('@').unwrap_or(text).trim_start_matches(is_space);
    // What another number alone counts is anyone's guess.
    if text == "0" {
        return Some([0; 3]);
    }
    let (mut rest, mut sum) = (text, Sum::default());
    let (mut is_sql, mut has_unsigned) = (false, false);
    while !rest.is_empty() && !rest.eq_ignore_ascii_case("ago") {
        has_unsigned |= !rest.starts_with(['+', '-']);
        let amount = Amount::read(&mut rest)?;
        let after = rest.trim_start_matches(is_space);
        let (word, after) =
            after.split_at(after.bytes().take_while(u8::is_ascii_alphabetic).count());
        if rest.starts_with(':') {
            sum.add_clock(amount, &mut rest)?;
        } else if let Some(months) = rest.strip_prefix('-') {
            (is_sql, rest) = (true, months);
            sum.add(amount.whole()?, Unit::Years(1))?;
            sum.add(amount.next_part(&mut rest, 12)?.whole()?, Unit::Month)?;
        } else if word.is_empty() {
            // Days need no unit before a time.
            after
                .trim_start_matches(|c: char| c.is_ascii_digit() || "+-".contains(c))
                .strip_prefix(':')?;
            is_sql = true;
            sum.add(amount, Unit::Days(1))?;
        } else {
            let is_named =
                |names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name));
            sum.add(amount, UNITS.iter().find(|(_, names)| is_named(names))?.0)?;
            rest = after;
        }
        rest = rest.trim_start_matches(|letter| is_space(letter) || letter == ',');
    }
    // Whether the minus of `-3 4:05:06` covers the time depends on the server's IntervalStyle.
    let is_ambiguous = is_sql && has_unsigned && text.starts_with('-');
    let sign = if rest.is_empty() { 1 } else { -1 };
    Some(sum.total().filter(|_| !is_ambiguous)?.map(|part| sign * part))
}

fn sign(text: &mut &str) -> Option<i128> {
    take(text, '-').map(|()| -1).or_else(|| take(text, '+').map(|()| 1))
}

/// `sign * digits / scale`. The sign is kept apart for the sake of `-0:30`.
#[derive(Clone, Copy)]
struct Amount {
    sign: i128,
    digits: i128,
    scale: i128,
}

impl Amount {
    fn read(text: &mut &str) -> Option<Self> {
        let sign = sign(text).unwrap_or(1);
        Self::read_digits(text, sign)
    }

    fn read_digits(text: &mut &str, sign: i128) -> Option<Self> {
        let length = text.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
        let (number, rest) = text.split_at(length);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let has_digits = whole.len() + fraction.len() > 0 && !fraction.contains('.');
        let fraction = fraction.trim_end_matches('0');
        *text = rest;
        (has_digits && whole.len() + fraction.len() <= MOST_DIGITS).then(|| {
            let digits = whole.bytes().chain(fraction.bytes());
            let digits = digits.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
            Amount { sign, digits, scale: 10i128.pow(fraction.len() as u32) }
        })
    }

    /// Reads a smaller part under the same sign, such as the minutes after these hours.
    fn next_part(self, text: &mut &str, limit: i128) -> Option<Self> {
        Self::read_digits(text, self.sign).filter(|part| part.digits < limit * part.scale)
    }

    fn whole(self) -> Option<Self> {
        (self.scale == 1).then_some(self)
    }
}

/// Months, days and nanoseconds so far. As in PostgreSQL, a unit may be used once.
#[derive(Default)]
struct Sum {
    parts: [i128; 3],
    used_units: u16,
}

impl Sum {
    fn add(&mut self, amount: Amount, unit: Unit) -> Option<()> {
        let bit = 1 << UNITS.iter().position(|(known, _)| *known == unit)?;
        if self.used_units & bit != 0 {
            return None;
        }
        self.used_units |= bit;
        // What does not fill one part spills into the next, but a year's fraction is whole months.
        let (first, rates) = match unit {
            Unit::Years(years) => (0, &[12 * years][..]),
            Unit::Month => (0, &[1, DAYS_IN_A_MONTH, DAY][..]),
            Unit::Days(days) => (1, &[days, DAY][..]),
            Unit::Nanoseconds(size) => (2, &[size][..]),
        };
        let mut left = amount.sign * amount.digits;
        for (part, rate) in self.parts[first..].iter_mut().zip(rates) {
            *part += left * rate / amount.scale;
            left = left * rate % amount.scale;
        }
        (left == 0).then_some(())
    }

    /// Reads the `:MM[:SS.f]` after the hours.
    fn add_clock(&mut self, hours: Amount, text: &mut &str) -> Option<()> {
        *text = text.strip_prefix(':')?;
        let start = *text;
        let minutes = hours.next_part(text, 60)?;
        let mut seconds = Amount { digits: 0, ..hours };
        // PostgreSQL takes `1:02.0` for minutes and seconds, and MySQL for hours and minutes.
        if start[..start.len() - text.len()].contains('.') {
            return None;
        } else if let Some(rest) = text.strip_prefix(':') {
            *text = rest;
            seconds = hours.next_part(text, 60)?;
        }
        [(hours.whole()?, HOUR), (minutes, MINUTE), (seconds, SECOND)]
            .into_iter()
            .try_for_each(|(amount, size)| self.add(amount, Unit::Nanoseconds(size)))
    }

    fn total(self) -> Option<[i128; 3]> {
        (self.used_units != 0).then_some(self.parts)
    }
}

/// Each part after the first has a sign, so that every IntervalStyle reads it the same.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [months, days, time] = match *self {
            Self::Finite(parts) => parts,
            Self::Infinite { is_negative: true } => return f.write_str("-infinity"),
            Self::Infinite { is_negative: false } => return f.write_str("infinity"),
        };
        match (months, days) {
            (0, 0) => f.write_str(if time < 0 { "-" } else { "" })?,
            (0, _) => write!(f, "{days} days")?,
            (_, 0) => write!(f, "{months} mons")?,
            _ => write!(f, "{months} mons {days:+} days")?,
        }
        match time {
            _ if (months, days) == (0, 0) => {}
            0 => return Ok(()),
            _ => f.write_str(if time < 0 { " -" } else { " +" })?,
        }
        let time = time.abs();
        write!(f, "{}:{:02}:{:02}", time / HOUR, time / MINUTE % 60, time / SECOND % 60)?;
        match time % SECOND {
            0 => Ok(()),
            fraction if fraction % 1000 == 0 => write!(f, ".{:06}", fraction / 1000),
            fraction => write!(f, ".{fraction:09}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// PostgreSQL finds each pair identical.
    const PAIRS: &[(&str, &str)] = &[
        ("90 minutes", "1:30:00"),
        ("1.5 hours", "1:30:00"),
        ("1h30m", "1:30:00"),
        ("-00:30", "-0:30:00"),
        ("-838:59:59.000000", "-838:59:59"),
        ("@ 0", "0:00:00"),
        ("1 year 2 mons -3 days +04:05:06.5", "14 mons -3 days +4:05:06.500000"),
        ("-1 days +02:00:00", "-1 days +2:00:00"),
        ("-1 day, 2:00:00", "-1 days +2:00:00"),
        ("@ 1 year 2 mons -3 days 4 hours 5 mins 6.5 secs ago", "-14 mons +3 days -4:05:06.500000"),
        ("1.5 YEARS", "18 mons"),
        ("-1.75 months", "-1 mons -22 days -12:00:00"),
        ("1.5 weeks", "10 days +12:00:00"),
        ("2 centuries 1 decade 5 ms 7 us", "2520 mons +0:00:00.005007"),
        ("P1Y2M3DT4H", "14 mons +3 days +4:00:00"),
        ("P-1Y-2M3DT-4H-5M-6.5S", "-14 mons +3 days -4:05:06.500000"),
        ("PT0S", "0:00:00"),
        ("P2W", "14 days"),
        ("-1-2", "-14 mons"),
        ("3 4:05:06", "3 days +4:05:06"),
        ("-1-2 +3 -4:05:06", "-14 mons +3 days -4:05:06"),
        ("2562047788:00:54.775807", "2562047788:00:54.775807"),
    ];

    #[test]
    fn intervals_are_read_and_spelled_plainly() {
        let others = [("-Infinity", "-infinity"), ("-PT0.000000001S", "-0:00:00.000000001")];
        for (text, plain) in PAIRS.iter().chain(&others) {
            let interval = Interval::parse(text).expect(text);
            assert_eq!(interval.to_string(), *plain);
            assert_eq!(Interval::parse(plain), Some(interval));
        }
    }

    #[test]
    fn doubtful_and_inexact_text_is_refused() {
        let huge = format!("{} days", "9".repeat(40));
        let doubtful = ["90", "-3 4:05:06", "1:02.5", "1:02.0", "1.1 years", "0.0000000001 s"];
        let malformed = ["", "ago", "P", "P1", "1 day 2 days", "1:60", "1 é", "1..2 s", &huge];
        for text in doubtful.into_iter().chain(malformed).chain(["2024-01-01", "1 h 2:00"]) {
            assert_eq!(Interval::parse(text), None, "{text}");
        }
    }
}
