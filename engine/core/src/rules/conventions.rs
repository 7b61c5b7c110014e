//! Settles how the text that a comparison has to parse is spelled.

use arrow_schema::{Field, Schema};

use super::tags::is_untyped_text;
use super::{Domain, is_loose, is_verbatim, match_columns};
use crate::spelling::{Answer, Question, settle};
use crate::{Author, Options, Result, Side, Source, Spelling, TableName};

/// Records the conventions that the options give, in those of `fields` that are read as numbers or
/// times under their domain. Returns what is left to learn from the rows.
pub(crate) fn open_questions(
    side: Side,
    fields: &mut [Field],
    domains: &[(usize, &Domain)],
    options: &Options,
) -> Vec<Question> {
    let mut questions = Vec::new();
    for &(position, domain) in domains {
        let field = &mut fields[position];
        let is_number = match domain {
            _ if !is_untyped_text(field) || Spelling::of(field).is_some() => continue,
            Domain::Number { .. } | Domain::Float { .. } => true,
            Domain::WallClock | Domain::Instant(_) | Domain::TimeOfDay | Domain::Duration => false,
            _ => continue,
        };
        let (reading, author) = (&options.reading[side as usize], Author::of(field));
        let given = match author {
            Some(Author::Query) if is_number => None,
            _ => reading
                .spelling(field.name(), is_number, author == Some(Author::OtherTable))
                .cloned(),
        };
        if let Some(given) = &given {
            *field = given.on(field.clone());
        }
        // Where any text is a value, `$5` is one of its own, and digests hold it so.
        let may_be_money = is_number && !is_loose(field);
        if given.is_none() || is_number {
            questions.push(Question { position, is_number, may_be_money, given });
        }
    }
    questions.sort_by_key(|question| question.position);
    questions
}

/// Records the answers in `fields`, which the sources share. Text that can be read only once is plain.
/// Returns the positions of the columns that have leading zeros, each with a note on those.
pub(crate) fn settle_fields(
    sources: &[&dyn Source],
    side: Side,
    fields: &mut [Field],
    questions: &[Question],
    options: &Options,
) -> Result<Vec<(usize, String)>> {
    if !sources.iter().all(|source| source.is_repeatable() && source.digest().is_none()) {
        return Ok(Vec::new());
    }
    let table = TableName { side, name: sources[0].name().into() };
    let (answers, mut notes) = (settle(sources, &table, questions, options.memory)?, Vec::new());
    for (&Question { position, .. }, Answer { spelling, note }) in questions.iter().zip(answers) {
        fields[position] = spelling.on(fields[position].clone());
        notes.extend(note.filter(|_| !is_verbatim(&fields[position])).map(|note| (position, note)));
    }
    Ok(notes)
}

/// The schema of some sources, with the conventions that their text follows as `typed`'s columns,
/// and what a person should know of that reading.
pub fn settle_against(
    sources: &[&dyn Source],
    side: Side,
    typed: &Schema,
    options: &Options,
) -> Result<(Schema, Vec<String>)> {
    let schema = sources[0].schema();
    let [theirs, ours] = [typed, &schema].map(|schema| {
        schema.fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>()
    });
    let partners = match_columns(&theirs, &ours, sources[0].name())?;
    let domain = |(at, partner): (usize, Option<usize>)| {
        Some((at, Domain::common(typed.field(partner?), schema.field(at), None).ok()?))
    };
    let domains: Vec<(usize, Domain)> =
        partners.into_iter().enumerate().filter_map(domain).collect();
    let mut fields: Vec<Field> =
        schema.fields().iter().map(|field| field.as_ref().clone()).collect();
    let domains = Vec::from_iter(domains.iter().map(|(at, domain)| (*at, domain)));
    let questions = open_questions(side, &mut fields, &domains, options);
    let notes = settle_fields(sources, side, &mut fields, &questions, options)?;
    Ok((Schema::new(fields), notes.into_iter().map(|(_, note)| note).collect()))
}
