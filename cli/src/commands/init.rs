//! `tabdelta init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use tabdelta::Error;

use super::{Failure, print};
use crate::render;

/// Write a first job file, which stages the tables of one database in another
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta init --from postgresql://etl@erp/main --to sqlite://dw.db
  tabdelta init --from 'mysql://etl@shop/shop#order*' --to 'postgresql://etl@dw/main#stage.*'

A password is not written: the file takes it from SOURCE_PASSWORD or TARGET_PASSWORD.")]
pub struct Args {
    /// The source database, perhaps with a #table or a #pattern
    #[arg(long, value_name = "URL")]
    from: String,
    /// The target database, perhaps with #schema.*
    #[arg(long, value_name = "URL")]
    to: String,
    /// The file to write, in the current folder if the URLs have relative paths. It must not exist
    #[arg(short, long, value_name = "FILE", default_value = "job.toml")]
    output: PathBuf,
}

pub fn run(Args { from, to, output }: Args) -> Result<u8, Failure> {
    let job = tabdelta::internal::first_job_file(&from, &to)?;
    File::create_new(&output).and_then(|mut file| file.write_all(job.as_bytes())).map_err(
        |cause| match cause.kind() {
            ErrorKind::AlreadyExists => {
                Error::write(&output, "it exists already; name another with -o")
            }
            _ => Error::write(&output, cause),
        },
    )?;
    print(&(), false, || job + &render::written_to("job", &output)).map(|()| 0)
}
