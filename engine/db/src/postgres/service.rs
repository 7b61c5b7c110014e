//! libpq's service files, which give a name to a set of parameters.

use std::path::{Path, PathBuf};

use crate::Result;

/// libpq's folder is fixed when it is built: these are Debian's, Red Hat's and the default.
const SYSTEM_FOLDERS: [&str; 3] =
    ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/usr/local/pgsql/etc"];

/// One `name=value` of a service.
pub(super) struct Line {
    pub name: String,
    pub value: String,
    /// The file and the line's number, for messages.
    pub place: String,
}

/// The service's lines from the user's file, or else from the system's.
pub(super) fn find(service: &str) -> Result<Vec<Line>> {
    let variable = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let in_home = || Some(std::env::home_dir()?.join(".pg_service.conf")).filter(|it| it.exists());
    let folders =
        variable("PGSYSCONFDIR").map_or(SYSTEM_FOLDERS.map(PathBuf::from).into(), |it| vec![it]);
    let system = folders.iter().map(|it| it.join("pg_service.conf")).filter(|it| it.exists());
    for file in variable("PGSERVICEFILE").or_else(in_home).into_iter().chain(system) {
        let text = std::fs::read_to_string(&file)
            .map_err(|cause| format!("cannot read the service file {}: {cause}", file.display()))?;
        if let Some(lines) = section(&text, service, &file)? {
            return Ok(lines);
        }
    }
    Err(format!(
        "no service file defines the service {service:?}, which the URL or PGSERVICE names"
    )
    .into())
}

fn section(text: &str, service: &str, file: &Path) -> Result<Option<Vec<Line>>> {
    let heading = format!("[{service}]");
    let mut lines = text.lines().map(str::trim).zip(1..);
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let parse = |(line, number): (&str, usize)| {
        let place = format!("line {number} of {}", file.display());
        match line.split_once('=') {
            _ if line.starts_with("ldap") => Err(format!("{place}: LDAP is not supported").into()),
            Some(("service", _)) => Err(format!("{place}: a service can't name another").into()),
            Some((name, value)) => Ok(Line { name: name.into(), value: value.into(), place }),
            None => Err(format!("{place} must be name=value").into()),
        }
    };
    lines
        .take_while(|(line, _)| !line.starts_with('['))
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(parse)
        .collect::<Result<_>>()
        .map(Some)
}
