//! The steps of a diff that can be taken apart from the rest, on the machines of a cluster.
//!
//! The diff's own sources only lend their columns here. The rows come from elsewhere.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator, StringArray};
use arrow_schema::{DataType, Field, Schema};

use super::Diff;
use super::step::alike_columns;
use crate::fingerprint::Hashing;
use crate::rules::Compared;
use crate::spelling::{Question, settle, telling_values};
use crate::{Content, Hashes, Progress, Result, RowId, Side, Source, StreamSource, TableName};

impl Diff<'_> {
    /// Where a side's source has the columns of text whose conventions its rows have to show.
    pub fn columns_to_survey(&self, side: Side) -> Vec<usize> {
        self.plan.questions[side as usize].iter().map(|question| question.position).collect()
    }

    /// Of a table of just those columns, the few values in each that say all about its convention.
    pub fn telling_values(&self, side: Side, rows: &dyn Source) -> Result<Vec<Vec<String>>> {
        telling_values(rows, &self.name(side), &self.questions(side), self.options.memory)
    }

    /// A side's columns with their conventions, given the telling values of all its rows in order.
    pub fn settled(&self, side: Side, values: &[Vec<String>]) -> Result<Schema> {
        let (schema, positions) =
            (self.sources[side as usize].schema(), self.columns_to_survey(side));
        let mut fields = Vec::from_iter(schema.fields().iter().map(|field| Field::clone(field)));
        let text =
            |&at: &usize| fields[at].clone().with_data_type(DataType::Utf8).with_nullable(true);
        let texts = Arc::new(Schema::new(Vec::from_iter(positions.iter().map(text))));
        let rows = values.iter().map(Vec::len).max().unwrap_or(0);
        let column = |values: &Vec<String>| {
            Arc::new(StringArray::from_iter((0..rows).map(|row| values.get(row)))) as _
        };
        let batch = RecordBatch::try_new(texts.clone(), values.iter().map(column).collect());
        let source = StreamSource::new("", RecordBatchIterator::new([batch], texts));
        let answers =
            settle(&[&source], &self.name(side), &self.questions(side), self.options.memory)?;
        for (at, answer) in positions.into_iter().zip(answers) {
            fields[at] = answer.spelling.on(fields[at].clone());
        }
        Ok(Schema::new(fields))
    }

    /// Where each side's source has each compared column beside the key, and whether any other program
    /// could tell its values apart: they have one type, need no parsing, and no rule folds them.
    pub fn compared_columns(&self) -> Vec<([usize; 2], bool)> {
        let plan = &self.plan;
        let describe = |column: &Compared| {
            let is_folded = column.rule.trim || column.rule.ignore_case;
            let positions = [0, 1].map(|side| plan.carried[side][column.positions[side]]);
            (positions, plan.reads_alike(column) && !plan.may_fail(column) && !is_folded)
        };
        plan.values.iter().map(describe).collect()
    }

    /// Whether a split of each side is stored so that they must have the same rows.
    pub fn are_twins(&self, contents: [&dyn Content; 2]) -> Result<bool> {
        let progress = Progress::default();
        let is_alike = alike_columns(&self.job(None, &progress), contents)?;
        Ok(self.plan.identity.iter().chain(&self.plan.values).all(is_alike))
    }

    /// As [`Diff::hash`], for all rows of a split. With `keys_only`, every fingerprint is zero.
    pub fn hash_split(&self, side: Side, content: &dyn Content, keys_only: bool) -> Result<Hashes> {
        let progress = Progress::default();
        let job = self.job(None, &progress);
        let (table, mut next) = (job.table(side), RowId { split: 0, row: 0 });
        let (hashing, columns) = match keys_only {
            true => (Hashing::KeysOnly, table.key_columns()),
            false => (Hashing::Whole, table.all_columns()),
        };
        let mut hasher = table.hasher().narrowed(hashing);
        let (mut all, mut some) = (Hashes::default(), Hashes::default());
        for batch in table.read_content(content, &columns, None)? {
            let batch = batch?;
            hasher.hash(&batch, &mut some).map_err(|bad| table.bad_value(next, &batch, &bad))?;
            all.keys.extend(&some.keys);
            all.fingerprints.extend(some.fingerprints.iter().filter(|_| !keys_only));
            next = table.after(next, &batch)?;
        }
        all.fingerprints.resize(all.keys.len(), 0);
        Ok(all)
    }

    fn name(&self, side: Side) -> TableName {
        TableName { side, name: self.sources[side as usize].name().into() }
    }

    /// As they are asked of a table of just their columns.
    fn questions(&self, side: Side) -> Vec<Question> {
        let questions = self.plan.questions[side as usize].iter().zip(0..);
        questions.map(|(question, position)| Question { position, ..question.clone() }).collect()
    }
}
