//! libpq's password file.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The password for a host, a port, a database and a user.
pub(super) fn look_up(file: &Path, wanted: [&str; 4]) -> Option<String> {
    // As in libpq, a file that others can read is not trusted.
    let is_private = file.metadata().ok()?.permissions().mode() & 0o077 == 0;
    find_password(&is_private.then(|| std::fs::read_to_string(file).ok())??, wanted)
}

/// The first line of `host:port:database:user:password` that matches. `*` matches anything.
fn find_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let (mut fields, mut characters) = (vec![String::new()], line.chars());
        while let Some(character) = characters.next() {
            match character {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(characters.next().unwrap_or('\\')),
                _ => fields.last_mut()?.push(character),
            }
        }
        fields
            .iter()
            .zip(wanted)
            .all(|(field, wanted)| field == "*" || field == wanted)
            .then(|| fields.get(4).cloned())?
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_matching_line_gives_the_password() {
        let file = "# note\ndw:5432:*:ann:wrong\n*:*:main:etl:a\\:b\\\\\n*:*:*:*:late";
        assert_eq!(super::find_password(file, ["dw", "5432", "main", "etl"]).unwrap(), "a:b\\");
    }
}
