//! Opens a folder's files, by one decision about their format and about where their rows are.

use std::path::PathBuf;

use rayon::prelude::*;
use tabdelta_core::{ReadError, Reading, Source, fold_name};

use super::listing::Listing;
use super::within;
use crate::format::{Format, Opened, Request};
use crate::json::JsonSource;

pub(super) struct OpenFile<'a> {
    pub path: &'a PathBuf,
    pub format: Format,
    pub content: Opened,
}

/// In the listing's order, without the empty files that a finished writer leaves for its empty parts.
pub(super) fn open_all<'a>(
    listing: &'a Listing,
    request: Request<'_>,
) -> Result<Vec<OpenFile<'a>>, ReadError> {
    let open = |path: &'a PathBuf, request: Request<'_>| {
        let input = listing.open(path, request.options).and_then(|input| request.unpack(input));
        let opened = input.and_then(|input| match input.len() == 0 && listing.is_finished(path) {
            true => Ok(None),
            false => request.open_unpacked(input, path).map(Some),
        });
        let opened = opened.map_err(|error| within(&listing.name_of(path), error))?;
        Ok(opened.map(|(format, content)| OpenFile { path, format, content }))
    };
    // The first page that has rows shows where every other must have them.
    let shows_rows = |file: &OpenFile<'_>| match &file.content {
        Opened::Json(page) => {
            page.row_count() != Some(0)
                && request.key.iter().any(|name| has_column(&**page, name))
                    != request.key.is_empty()
        }
        _ => true,
    };
    const MOST_TRIED: usize = 10;
    let mut tried =
        listing.files.iter().take(MOST_TRIED).filter_map(|path| open(path, request).ok()?);
    let model = tried.find(shows_rows);
    let member = model
        .as_ref()
        .filter(|model| model.format == Format::Json)
        .and_then(|model| page(model)?.rows_at.clone());
    let reading =
        Reading { record: member.or(request.reading.record.clone()), ..request.reading.clone() };
    let others = listing
        .files
        .par_iter()
        .filter(|path| model.as_ref().is_none_or(|model| model.path != *path));
    let opened: Vec<Result<_, ReadError>> =
        others.map(|path| open(path, Request { reading: &reading, ..request })).collect();
    let mut files =
        opened.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
    if let Some(model) = model {
        files.insert(files.partition_point(|file| file.path < model.path), model);
    }
    check_alike(listing, &files, request.key)?;
    let pages = files.iter_mut().filter_map(|file| {
        if let Opened::Json(page) = &mut file.content { Some(&mut **page) } else { None }
    });
    JsonSource::unify(&mut pages.collect::<Vec<_>>())?;
    Ok(files)
}

fn page<'a>(file: &'a OpenFile<'_>) -> Option<&'a JsonSource> {
    if let Opened::Json(page) = &file.content { Some(page) } else { None }
}

fn has_column(source: &dyn Source, name: &str) -> bool {
    source.schema().fields().iter().any(|field| fold_name(field.name()) == fold_name(name))
}

fn check_alike(listing: &Listing, files: &[OpenFile<'_>], key: &[String]) -> Result<(), ReadError> {
    let name = |file: &OpenFile<'_>| listing.name_of(file.path);
    if let Some(other) = files.iter().find(|file| file.format != files[0].format) {
        let (first, other) = (name(&files[0]), name(other));
        return Err(format!("its files {first} and {other} are in two formats; pick one with a glob, such as '*.parquet'").into());
    }
    let pages: Vec<_> = files.iter().filter_map(|file| Some((file, page(file)?))).collect();
    let filled = || pages.iter().filter(|(_, page)| page.row_count() != Some(0));
    let Some((first, model)) = filled().next() else { return Ok(()) };
    let key: Vec<_> =
        key.iter().filter(|name| filled().any(|(_, page)| has_column(*page, name))).collect();
    for (file, page) in &pages {
        let is_on_the_way = |own: &String| {
            model
                .rows_at
                .as_ref()
                .is_some_and(|path| format!("{path}/").starts_with(&format!("{own}/")))
        };
        let is_alike = page.rows_at == model.rows_at
            || (page.row_count() == Some(0) && page.rows_at.as_ref().is_none_or(is_on_the_way));
        let why = match key.iter().find(|name| !has_column(*page, name)) {
            Some(name) => format!("it lacks the column {name:?}, which other files have"),
            None if !is_alike => format!(
                "it does not have its rows where {} has, so it may be an error page. If not, name them with --record",
                name(first)
            ),
            None => continue,
        };
        return Err(within(&name(file), why.into()));
    }
    Ok(())
}
