//! A temporary table that holds one kind of changes, in the target's own types.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use tabdelta_core::{
    ColumnRule, Source, StreamSource, Zone, find_column, has_exact_nulls, plainly_spelled, read_all,
};

use super::Target;
use crate::column::{Class, Column};
use crate::datum::{Converter, Datum, plain};
use crate::dialect::Dialect;
use crate::error::{Refusal, Result};

/// The first column of a staging table: each row's number.
pub(super) const ROW: &str = "tabdelta_row";

pub(super) struct Staged {
    /// Its name, which needs no quotes. Without rows, no such table is made.
    pub name: String,
    pub rows: u64,
    /// For each column of the key, whether any row has NULL there.
    pub null_keys: Vec<bool>,
    /// The row number and then the target's columns, each with its position in the source.
    columns: Vec<Column>,
    positions: Vec<usize>,
    zones: Vec<Option<Zone>>,
}

impl Staged {
    pub fn create(
        target: &Target<'_>,
        kind: &str,
        source: &dyn Source,
        rows: u64,
        keys_only: bool,
    ) -> Result<Staged> {
        let mut staged = Staged {
            name: target.session.staging_name(kind),
            rows,
            null_keys: vec![false; target.key.len()],
            columns: vec![Column::new(ROW, Class::Integer(DataType::Int64), "bigint")],
            positions: Vec::new(),
            zones: vec![None],
        };
        if rows == 0 {
            return Ok(staged);
        }
        let schema = source.schema();
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let others = (0..target.columns.len()).filter(|at| !keys_only && !target.key.contains(at));
        for loaded in target.key.iter().copied().chain(others).map(|at| &target.columns[at]) {
            staged.positions.push(find_column(
                "the load",
                loaded.from.name(),
                &names,
                source.name(),
            )?);
            staged.columns.push(loaded.to.clone());
            staged.zones.push(loaded.zone);
        }
        target.session.execute(&staged.definition(target))?;
        let mut null_keys = staged.null_keys.clone();
        staged.convert(target, source, |values| {
            null_keys
                .iter_mut()
                .zip(&values[1..])
                .for_each(|(has_null, key)| *has_null |= key.contains(&Datum::Null));
            target.session.connection.lock().copy_in(&staged.name, &staged.columns, values)
        })?;
        staged.null_keys = null_keys;
        staged.refuse_inexact(target, source)?;
        staged.preparation(target).map_or(Ok(0), |sql| target.session.execute(&sql))?;
        Ok(staged)
    }

    pub fn definition(&self, target: &Target<'_>) -> String {
        let dialect = target.dialect();
        let mut parts: Vec<String> = self
            .columns
            .iter()
            .map(|column| Column { nullable: true, ..column.clone() }.definition(dialect))
            .collect();
        // Without an index on either table, MariaDB compares every pair of rows.
        if dialect == Dialect::MySql && !target.key.is_empty() {
            let part = |column: &Column| {
                let length = column
                    .sql_type
                    .split(['(', ')'])
                    .nth(1)
                    .and_then(|length| length.parse::<u32>().ok());
                let is_long = matches!(column.class, Class::Text | Class::Padded | Class::Binary)
                    && length.is_none_or(|length| length > 150);
                format!("{}{}", dialect.quote(&column.name), if is_long { "(150)" } else { "" })
            };
            parts.push(format!(
                "KEY ({})",
                target.key_columns().take(5).map(part).collect::<Vec<_>>().join(", ")
            ));
        }
        format!("CREATE TEMPORARY TABLE {} ({}){}", self.name, parts.join(", "), dialect.engine())
    }

    /// What makes joins with the filled table quick.
    pub fn preparation(&self, target: &Target<'_>) -> Option<String> {
        let (name, key) = (&self.name, target.key_list(""));
        match target.dialect() {
            _ if target.key.is_empty() => None,
            Dialect::Postgres => Some(format!("ANALYZE {name} ({key})")),
            Dialect::Sqlite => Some(format!("CREATE INDEX temp.{name}_key ON {name} ({key})")),
            Dialect::MySql => None,
        }
    }

    /// Gives `each` the table's values, a batch at a time and column by column.
    pub fn convert(
        &self,
        target: &Target<'_>,
        source: &dyn Source,
        mut each: impl FnMut(&[Vec<Datum<'_>>]) -> Result<()>,
    ) -> Result<()> {
        let schema = source.schema();
        for arrays in self.numbered(source) {
            target.session.read.progress.check()?;
            let number = Field::new(ROW, DataType::Int64, false);
            let fields =
                [&number].into_iter().chain(self.positions.iter().map(|&at| schema.field(at)));
            let arrays = fields
                .clone()
                .zip(arrays?)
                .map(|(field, array)| plain(&plainly_spelled(field, &array)?));
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            let columns = self.columns.iter().zip(&self.zones);
            let values = fields.zip(columns).zip(&arrays).map(|((from, (to, &zone)), array)| {
                Converter {
                    from,
                    to,
                    dialect: target.dialect(),
                    zone,
                    empty_is_null: source.empty_is_null() && !has_exact_nulls(from),
                }
                .convert(array)
            });
            each(&values.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }

    /// The source's batches, with the staging table's columns.
    fn numbered<'a>(
        &'a self,
        source: &'a dyn Source,
    ) -> impl Iterator<Item = Result<Vec<ArrayRef>>> + Send + 'a {
        let mut next = 0;
        read_all(source).map(move |batch| {
            let batch = batch.map_err(|error| error.cause)?;
            let first = next;
            next += batch.num_rows() as i64;
            let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(first..next));
            Ok([numbers]
                .into_iter()
                .chain(self.positions.iter().map(|&at| batch.column(at).clone()))
                .collect())
        })
    }

    /// Compares what was sent with what the server now holds.
    fn refuse_inexact(&self, target: &Target<'_>, source: &dyn Source) -> Result<()> {
        let schema = source.schema();
        let renamed = self
            .positions
            .iter()
            .zip(&self.columns[1..])
            .map(|(&at, column)| schema.field(at).clone().with_name(&column.name));
        let schema = Arc::new(Schema::new(
            [Field::new(ROW, DataType::Int64, false)]
                .into_iter()
                .chain(renamed)
                .collect::<Vec<_>>(),
        ));
        let batches = self.numbered(source).map(|arrays| {
            RecordBatch::try_new(schema.clone(), arrays.map_err(ArrowError::ExternalError)?)
        });
        let sent =
            StreamSource::new(source.name(), RecordBatchIterator::new(batches, schema.clone()))
                .with_empty_as_null(source.empty_is_null());
        let held = target.read(format!("{} t", self.name), self.columns.clone())?;
        let mut exactly = target.keyed_by(vec![ROW.into()], &schema);
        for rule in &mut exactly.columns {
            let ColumnRule { column, kind, timezone, is_optional, .. } = std::mem::take(rule);
            *rule = ColumnRule { column, kind, timezone, is_optional, ..ColumnRule::default() };
        }
        let summary = target.compare(&sent, &held, exactly)?;
        if let Some(cell) = summary.sample.updates.iter().flat_map(|row| &row.changes).next() {
            let [sent, held] =
                [&cell.old, &cell.new].map(|value| tabdelta_core::quoted(value.as_deref()));
            return Err(Refusal::Inexact {
                column: cell.column.clone(),
                detail: format!("{sent} would become {held}"),
            }
            .into());
        }
        match summary.counts.unchanged {
            touched if touched == self.rows && summary.is_same() => Ok(()),
            touched => Err(Refusal::RowCount {
                statement: format!("filling {}", self.name),
                expected: self.rows,
                touched,
            }
            .into()),
        }
    }

    /// Refuses keys that differ in the source but not under the table's collation.
    pub fn refuse_merged_keys(&self, target: &Target<'_>) -> Result<()> {
        if self.rows < 2
            || target.key_columns().all(|column| {
                matches!(column.class, Class::Integer(_)) && target.dialect() != Dialect::Sqlite
            })
        {
            return Ok(());
        }
        let key = target.key_list("");
        let merged = target.session.connection.lock().query(&format!(
            "SELECT {key} FROM {} GROUP BY {key} HAVING count(*) > 1 LIMIT 1",
            self.name
        ))?;
        merged.first().map_or(Ok(()), |values| {
            Err(target.merged_keys(
                values
                    .iter()
                    .map(|value| tabdelta_core::quoted(value.as_deref()))
                    .collect::<Vec<_>>()
                    .join(", "),
            ))
        })
    }

    /// That `row` has the key of this table's row `alias`.
    pub fn matches(&self, target: &Target<'_>, row: &str, alias: &str) -> String {
        let dialect = target.dialect();
        let same = |(column, &has_null): (&Column, &bool)| {
            let [left, right] =
                [row, alias].map(|table| format!("{table}.{}", dialect.quote(&column.name)));
            if has_null { dialect.same(&left, &right) } else { format!("{left} = {right}") }
        };
        target.key_columns().zip(&self.null_keys).map(same).collect::<Vec<_>>().join(" AND ")
    }

    /// That none of this table's rows has the key of `row`.
    pub fn lacks(&self, target: &Target<'_>, row: &str) -> String {
        match self.rows {
            0 => "TRUE".into(),
            _ => format!(
                "NOT EXISTS (SELECT 1 FROM {} o WHERE {})",
                self.name,
                self.matches(target, row, "o")
            ),
        }
    }

    /// The live rows `t` that have the key of a staged row `s`, to follow FROM.
    pub fn joined(&self, target: &Target<'_>) -> String {
        format!(
            "{} s, {} t WHERE {} AND {}",
            self.name,
            target.table.sql,
            self.matches(target, "t", "s"),
            target.is_live()
        )
    }
}
