//! Reads the whole of some columns to learn which convention each follows.

use std::ops::ControlFlow;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field};

use super::{Author, DateOrder, Spelling, currency, date, number};
use crate::cell::{ShortDecimal, short_date};
use crate::diff::abridged;
use crate::pipeline::{Emit, Pipeline};
use crate::{Budget, Error, ReadError, Result, RowId, Source, Split, TableName};

/// A column of text that has to be read as numbers, or else as dates and times.
#[derive(Clone, Debug)]
pub(crate) struct Question {
    pub position: usize,
    pub is_number: bool,
    /// Whether the first currency sign is taken for the whole column's.
    pub may_be_money: bool,
    /// The decimal mark that a flag gave, which leaves the sign and the leading zeros to learn.
    pub given: Option<Spelling>,
}

/// A value, and where it is among the sources.
#[derive(Clone)]
struct Example {
    source: usize,
    row: RowId,
    text: String,
}

/// What one value says. The two candidates are point and comma, or day first and month first.
#[derive(Clone, Copy)]
enum Sign {
    OnlyFirst,
    OnlySecond,
    /// The candidates give two values.
    Either,
    /// The same, but one of them is the plain reading.
    EitherOrPlain,
    UnsureYear,
    NotPlain,
    /// A number with a currency sign.
    Money,
    /// A number such as `08`.
    LeadingZero,
}

#[derive(Clone, Default)]
struct Evidence {
    /// The first of each sign.
    examples: [Option<Example>; 8],
    leading_zeros: u64,
}

/// What was learnt of a column.
pub(crate) struct Answer {
    pub spelling: Spelling,
    /// What a person should know, if reading it as numbers drops leading zeros.
    pub note: Option<String>,
}

/// Answers each question, whose positions rise. The sources have one schema.
pub(crate) fn settle(
    sources: &[&dyn Source],
    table: &TableName,
    questions: &[Question],
    budget: Budget,
) -> Result<Vec<Answer>> {
    let mut evidence = vec![Evidence::default(); questions.len()];
    for number in (0..sources.len()).filter(|_| !questions.is_empty()) {
        gather(sources[number], number, questions, budget, &mut evidence, table)?;
    }
    let shown = |sign: Sign| {
        questions
            .iter()
            .zip(&evidence)
            .any(|(question, found)| question.is_number && found.of(sign).is_some())
    };
    // 1.234 is the plain reading, unless the file is of a kind where it often means 1234.
    let has_semicolons = sources[0].text_format().is_some_and(|format| format.has_semicolons);
    let doubts_points = shown(Sign::OnlySecond) || (has_semicolons && !shown(Sign::OnlyFirst));
    let doubts_points =
        doubts_points || had_commas(sources[0], table, questions, &evidence, budget)?;
    let answer = |(question, found): (&Question, &Evidence)| {
        let said = |example: &Example| {
            let place = sources[example.source].locate(example.row);
            format!(
                "{:?}{}",
                example.text,
                place.map(|place| format!(" at {place}")).unwrap_or_default()
            )
        };
        let column = || sources[0].schema().field(question.position).name().clone();
        let flag = || flags_for(sources[0].schema().field(question.position), question.is_number);
        let verdict = || found.verdict(question.is_number, &flag(), doubts_points, said);
        let spelling = question
            .given
            .clone()
            .map_or_else(verdict, Ok)
            .map_err(|doubt| Error::Spelling { table: table.clone(), column: column(), doubt })?;
        let spelling = match found.of(Sign::Money).and_then(|first| currency::split(&first.text)) {
            Some((sign, _)) => {
                Spelling::Money { sign, has_comma: spelling == Spelling::DecimalComma }
            }
            None => spelling,
        };
        let note = found.of(Sign::LeadingZero).map(|Example { text, .. }| {
            let (column, count) = (column(), found.leading_zeros);
            format!("values in column {column:?} whose leading zeros were not compared, such as {text:?}: {count}")
        });
        Ok(Answer { spelling, note })
    };
    questions.iter().zip(&evidence).map(answer).collect()
}

/// For each question, the values that its answer rests on, in the table's order. A table of only
/// those has the same answer.
pub(crate) fn telling_values(
    source: &dyn Source,
    table: &TableName,
    questions: &[Question],
    budget: Budget,
) -> Result<Vec<Vec<String>>> {
    let mut evidence = vec![Evidence::default(); questions.len()];
    gather(source, 0, questions, budget, &mut evidence, table)?;
    let texts = |found: Evidence| {
        let mut examples = Vec::from_iter(found.examples.into_iter().flatten());
        examples.sort_by_key(|example| example.row);
        examples.into_iter().map(|example| example.text).collect()
    };
    Ok(evidence.into_iter().map(texts).collect())
}

/// What would settle a column's convention.
fn flags_for(field: &Field, is_number: bool) -> String {
    let scope = match Author::of(field) {
        Some(Author::Query) if is_number => {
            return "a CAST in the SQL, which made this text".into();
        }
        Some(Author::OtherTable) => format!("{}=", field.name()),
        _ => String::new(),
    };
    match is_number {
        true => format!("--decimal {scope}point or --decimal {scope}comma"),
        false => format!("--date-format {scope}dmy or --date-format {scope}mdy"),
    }
}

/// Whether a query left out the rows that would have shown a doubtful column's decimal commas.
fn had_commas(
    source: &dyn Source,
    table: &TableName,
    questions: &[Question],
    evidence: &[Evidence],
    budget: Budget,
) -> Result<bool> {
    let main = source.derivation().inputs.first().copied();
    let Some(input) = main.filter(|input| input.is_repeatable()) else {
        return Ok(false);
    };
    let (schema, columns) = (source.schema(), input.schema());
    for (question, found) in questions.iter().zip(evidence) {
        if found.of(Sign::EitherOrPlain).is_some()
            && found.of(Sign::OnlyFirst).is_none()
            && let Ok(position) = columns.index_of(schema.field(question.position).name())
        {
            let mut all = [Evidence::default()];
            gather(
                input,
                0,
                &[Question { position, ..question.clone() }],
                budget,
                &mut all,
                table,
            )?;
            if all[0].of(Sign::OnlySecond).is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn gather(
    source: &dyn Source,
    number: usize,
    questions: &[Question],
    budget: Budget,
    evidence: &mut [Evidence],
    table: &TableName,
) -> Result<()> {
    let failed = |error: ReadError| Error::Read { table: table.clone(), error };
    let positions: Vec<usize> = questions.iter().map(|question| question.position).collect();
    let splits = source.splits(&positions).map_err(failed)?.map(|split| split.map_err(failed));
    let work = |_: &mut (), split, reader: Split<'_>, emit: Emit<'_, Vec<Evidence>>| {
        let (mut found, mut first) = (vec![Evidence::default(); questions.len()], 0);
        for batch in reader.read(None).map_err(failed)? {
            let batch = batch.map_err(failed)?;
            for ((column, question), found) in batch.columns().iter().zip(questions).zip(&mut found)
            {
                let texts = arrow_cast::cast(column, &DataType::Utf8View)
                    .map_err(|cause| failed(cause.into()))?;
                let texts = texts.as_string_view();
                for ((at, &view), row) in texts.views().iter().enumerate().zip(first..) {
                    if found.learns_nothing_from(view, question) || texts.is_null(at) {
                        continue;
                    }
                    let text = texts.value(at);
                    let is_money =
                        question.may_be_money && found.of(Sign::Money).is_none() && is_money(text);
                    let has_zero = question.is_number && has_leading_zero(text);
                    found.leading_zeros += u64::from(has_zero);
                    let mut note = |sign: Sign| {
                        found.examples[sign as usize].get_or_insert_with(|| Example {
                            source: number,
                            row: RowId { split, row },
                            text: abridged(text.into()),
                        });
                    };
                    if is_money {
                        note(Sign::Money);
                    }
                    if has_zero {
                        note(Sign::LeadingZero);
                    }
                    match question {
                        Question { given: Some(_), .. } => {}
                        Question { is_number: true, .. } => {
                            weigh_number(text, question.may_be_money, &mut note)
                        }
                        _ => weigh_date(text, &mut note),
                    }
                }
            }
            first += batch.num_rows() as u32;
        }
        emit(found, 0)
    };
    let merge = |found: Vec<Evidence>| {
        for (known, later) in evidence.iter_mut().zip(found) {
            known.leading_zeros += later.leading_zeros;
            for (known, later) in known.examples.iter_mut().zip(later.examples) {
                *known = known.take().or(later);
            }
        }
        Ok(ControlFlow::Continue(()))
    };
    Pipeline::within(budget, source.reader_bytes()).run(splits, || (), work, merge, || Ok(()))
}

fn is_money(text: &str) -> bool {
    let is_number =
        |bare: &str| ['.', ','].into_iter().any(|mark| number::plain(bare, mark).is_some());
    text.bytes().any(|byte| byte == b'$' || !byte.is_ascii())
        && currency::split(text).is_some_and(|(_, bare)| is_number(&bare))
}

fn has_leading_zero(text: &str) -> bool {
    matches!(
        text.as_bytes().trim_ascii_start(),
        [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..]
    )
}

fn weigh_number(text: &str, may_be_money: bool, note: &mut impl FnMut(Sign)) {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match &unsigned[digits..] {
        [] => return,
        [b'.', fraction @ ..] if fraction.len() != 3 && fraction.iter().all(u8::is_ascii_digit) => {
            return note(Sign::OnlyFirst);
        }
        _ => {}
    }
    let text = text.trim();
    let is_plain = text.parse::<f64>().is_ok();
    let money = (may_be_money && !is_plain).then(|| currency::split(text)).flatten();
    let text = money.as_ref().map_or(text, |(_, bare)| bare);
    let has_point =
        money.as_ref().is_some_and(|(sign, _)| currency::rules_out_decimal_comma(*sign));
    match ['.', ','].map(|decimal| number::plain(text, decimal)) {
        [None, None] => return,
        [Some(_), None] => note(Sign::OnlyFirst),
        [None, Some(_)] => note(Sign::OnlySecond),
        [point, comma] if point == comma => {}
        _ if has_point => note(Sign::OnlyFirst),
        _ => note(if is_plain { Sign::EitherOrPlain } else { Sign::Either }),
    }
    if !is_plain {
        note(Sign::NotPlain);
    }
}

fn weigh_date(text: &str, note: &mut impl FnMut(Sign)) {
    let is_plain = |rest: &[u8]| !rest.iter().any(|byte| byte.eq_ignore_ascii_case(&b'm'));
    match text.as_bytes() {
        [] => return,
        [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', b'0'..=b'9', rest @ ..]
        | [_, b':', rest @ ..]
        | [_, _, b':', rest @ ..]
            if is_plain(rest) =>
        {
            return;
        }
        _ => {}
    }
    let reads =
        [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| date::plain(text.trim(), order));
    match &reads {
        [None, None] => return,
        [Some(_), None] => note(Sign::OnlyFirst),
        [None, Some(_)] => note(Sign::OnlySecond),
        [Some(one), Some(other)] if one.text == other.text => {}
        _ => note(Sign::Either),
    }
    if reads.iter().flatten().any(|read| read.has_unsure_year) {
        note(Sign::UnsureYear);
    }
    note(Sign::NotPlain);
}

impl Evidence {
    /// Whether a value is one of the usual ones that say nothing new.
    #[inline(always)]
    fn learns_nothing_from(&self, view: u128, question: &Question) -> bool {
        let is_settled = question.given.is_some() || self.of(Sign::OnlyFirst).is_some();
        match question.is_number {
            true => ShortDecimal::of(view)
                .is_some_and(|number| number.places == 0 || (is_settled && number.places != 3)),
            false => short_date(view).is_some(),
        }
    }

    fn of(&self, sign: Sign) -> Option<&Example> {
        self.examples[sign as usize].as_ref()
    }

    fn verdict(
        &self,
        is_number: bool,
        flag: &str,
        doubts_points: bool,
        said: impl Fn(&Example) -> String,
    ) -> Result<Spelling, String> {
        let (candidates, meanings) = match is_number {
            true => (
                [Spelling::DecimalPoint, Spelling::DecimalComma],
                ["a decimal point", "a decimal comma"],
            ),
            false => (
                [DateOrder::DayFirst, DateOrder::MonthFirst].map(Spelling::Dates),
                ["the day first", "the month first"],
            ),
        };
        let ([first, second], [one, other]) = (candidates, meanings);
        let either =
            self.of(Sign::Either).or(self.of(Sign::EitherOrPlain).filter(|_| doubts_points));
        match (
            self.of(Sign::OnlyFirst),
            self.of(Sign::OnlySecond),
            either,
            self.of(Sign::UnsureYear),
        ) {
            (.., Some(example)) => Err(format!(
                "{} has a year of two digits. Give {flag}, or ymd, under which 69 to 99 are in the 1900s and the rest in the 2000s",
                said(example)
            )),
            (Some(a), Some(b), ..) => Err(format!(
                "{} has {one}, but {} has {other}. A column must keep to one convention; name the right one with {flag}",
                said(a),
                said(b)
            )),
            (None, None, Some(example), _) => Err(format!(
                "{} can be read with {one} or {other}, and no other value in the column tells which. Give {flag}",
                said(example)
            )),
            _ if self.of(Sign::NotPlain).is_none() => Ok(Spelling::Plain),
            (None, Some(_), ..) => Ok(second),
            (None, None, ..) if !is_number => Ok(Spelling::Dates(DateOrder::Evident)),
            _ => Ok(first),
        }
    }
}
