//! The files of a folder or a glob, and the Hive partition of each.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use tabdelta_core::ReadError;

use crate::format::{Format, split_extension};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(PartialEq)]
pub(super) struct Listing {
    /// The folder, or the part of the glob before its first wildcard.
    pub root: PathBuf,
    /// In order of their paths.
    pub files: Vec<PathBuf>,
    /// Files whose names say that they are no tables.
    pub others: usize,
    /// Whether a writer has marked the folder as whole.
    pub is_marked_whole: bool,
}

pub(crate) fn is_glob(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

impl Listing {
    pub fn of(address: &Path) -> Result<Listing, ReadError> {
        let is_folder = address.is_dir();
        let root: PathBuf =
            address.components().take_while(|part| is_folder || !is_glob(part.as_ref())).collect();
        let mut listing = Listing {
            is_marked_whole: root.join("_SUCCESS").exists(),
            root,
            files: Vec::new(),
            others: 0,
        };
        if is_folder {
            listing.add_folder(address, 0)?;
        } else {
            for path in glob::glob(address.to_str().ok_or("a glob must be UTF-8")?)? {
                let path = path?;
                let is_hidden =
                    listing.relative(&path).iter().any(|name| is_hidden(&name.to_string_lossy()));
                match (is_hidden, path.is_dir()) {
                    (true, _) => {}
                    (_, true) => listing.add_folder(&path, 0)?,
                    _ => listing.files.push(path),
                }
            }
        }
        listing.files.sort_unstable();
        listing.files.dedup();
        match (listing.files.is_empty(), is_folder) {
            (false, _) => Ok(listing),
            (true, true) => Err("the folder holds no table's files".into()),
            (true, false) => Err("there is no such file, and none matches it as a glob".into()),
        }
    }

    fn add_folder(&mut self, folder: &Path, depth: usize) -> Result<(), ReadError> {
        /// Only a loop of links leads deeper.
        const DEEPEST: usize = 32;
        for entry in folder.read_dir()? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if matches!(&*name, "_delta_log" | ".hoodie") || name.ends_with(".metadata.json") {
                return Err("it is a Delta, Hudi or Iceberg table, whose files include replaced rows; export a snapshot first".into());
            } else if name == "_temporary" || depth == DEEPEST {
                return Err(format!(
                    "it holds {}, so it is still being written or links to itself",
                    self.relative(&path).display()
                )
                .into());
            } else if is_hidden(&name) {
                continue;
            }
            let extension = split_extension(&path);
            match path.is_dir() {
                true => self.add_folder(&path, depth + 1)?,
                false if Format::is_for_people(&extension) => self.others += 1,
                false => self.files.push(path),
            }
        }
        Ok(())
    }

    pub fn relative<'a>(&self, file: &'a Path) -> &'a Path {
        let root = self.root.strip_prefix(".").unwrap_or(&self.root);
        file.strip_prefix(&self.root).or_else(|_| file.strip_prefix(root)).unwrap_or(file)
    }

    /// The `name=value` folders between the root and a file.
    pub fn partition(&self, file: &Path) -> Result<Vec<(String, Option<String>)>, ReadError> {
        let folders = self.relative(file).parent().into_iter().flat_map(Path::components);
        let pairs =
            folders.filter_map(|folder| Component::as_os_str(folder).to_str()?.split_once('='));
        let decoded = |text| percent_decode_str(text).decode_utf8().map(String::from);
        pairs
            .map(|(name, value)| {
                Ok((decoded(name)?, Some(decoded(value)?).filter(|value| value != NULL_PARTITION)))
            })
            .collect()
    }
}

/// As Spark and Hive leave them out, with Office's lock files. A partition's name may start so too.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || (name.starts_with('_') && !name.contains('='))
}
