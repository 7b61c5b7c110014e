//! The library as its users call it.

mod change_sets;
mod damage;
mod digests;
mod keys;
mod model;
mod oracle;
mod pairs;
mod parquet_types;
mod support;
mod values;
