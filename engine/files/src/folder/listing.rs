//! The files of a folder or a glob, and the Hive partition of each.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use tabdelta_core::{Options, ReadError};

use crate::format::{Format, split_extension};
use crate::input::Input;
use crate::remote::{Mirror, Object, Remote};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub(super) struct Listing {
    /// The folder, or the part of the glob before its first wildcard.
    pub root: PathBuf,
    /// In order of their paths.
    pub files: Vec<PathBuf>,
    /// Files whose names say that they are no tables.
    pub others: usize,
    /// Whether a writer has marked the folder as whole.
    pub is_marked_whole: bool,
    /// In object storage, the version of each file.
    objects: BTreeMap<PathBuf, Object>,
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
            objects: BTreeMap::new(),
        };
        if let Some(remote) = Remote::at(address)? {
            return listing.add_objects(&remote).map(|()| listing);
        } else if is_folder {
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
        if depth == DEEPEST {
            return Err(format!(
                "it holds {}, so it links to itself",
                self.relative(folder).display()
            )
            .into());
        }
        for entry in folder.read_dir()? {
            let path = entry?.path();
            match (
                is_wanted(&path.file_name().unwrap_or_default().to_string_lossy())?,
                path.is_dir(),
            ) {
                (false, _) => {}
                (_, true) => self.add_folder(&path, depth + 1)?,
                _ if Format::is_for_people(&split_extension(&path)) => self.others += 1,
                _ => self.files.push(path),
            }
        }
        Ok(())
    }

    /// By the same rules as on disk, where a glob picks files and folders.
    fn add_objects(&mut self, address: &Remote) -> Result<(), ReadError> {
        let steps: Vec<&str> = address.key.split('/').collect();
        let (root, patterns) = steps
            .split_at(steps.iter().position(|step| is_glob(step.as_ref())).unwrap_or(steps.len()));
        let patterns =
            (!patterns.is_empty()).then(|| glob::Pattern::new(&patterns.join("/"))).transpose()?;
        let (mut folder, by_step) = (
            address.clone(),
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() },
        );
        folder.key = root.join("/");
        self.root = folder.path();
        for (name, object) in folder.list()? {
            self.is_marked_whole |= name == "_SUCCESS";
            let picked = match &patterns {
                Some(patterns) => Path::new(&name)
                    .ancestors()
                    .find(|picked| *picked != "" && patterns.matches_path_with(picked, by_step)),
                None => Some(Path::new("")),
            };
            let Some(picked) = picked
                .filter(|picked| !picked.iter().any(|step| is_hidden(&step.to_string_lossy())))
            else {
                continue;
            };
            let (path, mut below) =
                (folder.child(&name).path(), name.split('/').skip(picked.iter().count()));
            match below
                .try_fold(true, |so_far, step| Ok::<_, ReadError>(so_far && is_wanted(step)?))?
            {
                false => {}
                _ if *picked != *name && Format::is_for_people(&split_extension(&path)) => {
                    self.others += 1
                }
                _ => drop(self.objects.insert(path, object)),
            }
        }
        self.files = self.objects.keys().cloned().collect();
        if self.files.is_empty() {
            Err("there is no such object, and no table's files are below it".into())
        } else {
            Ok(())
        }
    }

    pub fn is_empty(&self, file: &Path) -> bool {
        self.objects.get(file).map_or_else(
            || file.metadata().is_ok_and(|file| file.len() == 0),
            |object| object.length == 0,
        )
    }

    pub fn open(&self, file: &Path, options: &Options) -> Result<Input, ReadError> {
        match self.objects.get(file).zip(Remote::at(file)?) {
            Some((object, remote)) => {
                Input::of_object(file, Mirror::new(remote, object.clone(), true), options)
            }
            None => Input::open(file, options),
        }
    }

    /// Fails unless a later listing is the same.
    pub fn confirm(&self, later: &Listing) -> Result<(), ReadError> {
        match (self.files == later.files, self.objects == later.objects) {
            (true, true) => Ok(()),
            (true, false) => Err("one of its objects was replaced while it was being read".into()),
            _ => Err("files came or went while it was being read".into()),
        }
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

/// Whether a name in a table's folder is part of the table.
fn is_wanted(name: &str) -> Result<bool, ReadError> {
    if matches!(name, "_delta_log" | ".hoodie") || name.ends_with(".metadata.json") {
        Err("it is a Delta, Hudi or Iceberg table, whose files include replaced rows; export a snapshot first".into())
    } else if name == "_temporary" {
        Err("it holds _temporary, so it is still being written".into())
    } else {
        Ok(!is_hidden(name))
    }
}

/// As Spark and Hive leave them out, with Office's lock files. A partition's name may start so too.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || (name.starts_with('_') && !name.contains('='))
}
