//! A Parquet table whose files are read on other machines, each without a look at the rest.

use std::any::Any;
use std::sync::OnceLock;

use arrow_schema::{Field, SchemaRef};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tabdelta_core::{Options, ReadError, Side, Source};

use super::{FolderSource, Origin, Part, within};
use crate::input::CHANGED;
use crate::parquet::ParquetSource;

/// One version of one of a table's files.
#[derive(Serialize, Deserialize)]
pub struct ParquetFile {
    path: String,
    version: String,
    partition: Vec<(String, Option<String>)>,
}

impl ParquetFile {
    /// The files of an open table, each with a glimpse of the `key` in each of its splits.
    pub fn all_of(table: &dyn Source, key: &[usize]) -> Result<Vec<(Self, Vec<u64>)>, ReadError> {
        let Some(folder) = (table.storage() as &dyn Any).downcast_ref::<FolderSource>() else {
            return Ok(vec![Self::of(table, key, Vec::new())?]);
        };
        let describe = |part: &Part| {
            let constant = |(origin, field): (&Origin, &Field)| match origin {
                Origin::Constant(value) => Some((field.name().clone(), value.clone())),
                _ => None,
            };
            let fields = folder.schema.fields().iter().map(|field| &**field);
            let partition = part.origins.iter().zip(fields).filter_map(constant).collect();
            Self::of(&*part.source, &part.own_columns(key), partition)
                .map_err(|error| within(&part.name, error))
        };
        folder.parts.par_iter().filter(|part| !part.is_blank()).map(describe).collect()
    }

    fn of(
        file: &dyn Source,
        key: &[usize],
        partition: Vec<(String, Option<String>)>,
    ) -> Result<(Self, Vec<u64>), ReadError> {
        let version =
            version_of(file).ok_or("it is not Parquet, so have Spark read it as a DataFrame")?;
        let glimpses = file.storage().contents().into_iter().map(|split| split.glimpse(key));
        Ok((
            Self { path: file.name().into(), version, partition },
            glimpses.collect::<Result<_, _>>()?,
        ))
    }

    /// Where it is.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Its rows under the whole table's columns. It fails if the file is another by now.
    pub fn open(
        &self,
        schema: SchemaRef,
        side: Side,
        options: &Options,
    ) -> Result<Box<dyn Source>, ReadError> {
        let source = crate::open(self.path.as_ref(), &[], side, options)?;
        if version_of(&*source).as_ref() != Some(&self.version) {
            return Err(CHANGED.into());
        }
        let mut part = Part {
            name: self.path.clone(),
            source,
            origins: Vec::new(),
            first_split: OnceLock::new(),
        };
        let mut fields = Vec::from_iter(schema.fields().iter().map(|field| Field::clone(field)));
        part.join(&mut fields, self.partition.clone())?;
        Ok(Box::new(FolderSource {
            name: self.path.clone(),
            address: self.path.clone().into(),
            listing: None,
            options: options.clone(),
            parts: vec![part],
            schema,
        }))
    }
}

fn version_of(file: &dyn Source) -> Option<String> {
    let parquet = (file.storage() as &dyn Any).downcast_ref::<ParquetSource>();
    parquet.filter(|_| file.digest().is_none()).map(|parquet| parquet.input.version())
}
