//! What database clients print around a table.

use tabdelta_core::ReadError;

use super::lines::last_line;
use crate::input::Input;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Client {
    SqlServer,
    Oracle,
    Psql,
    MySql,
}

/// A line that counts the rows above it.
#[derive(Clone)]
pub(super) struct Footer {
    pub client: Client,
    pub rows: u64,
    pub text: String,
}

/// What follows the count, in English, German, French and Spanish.
const FOOTERS: [(Client, &[&str]); 4] = [
    (
        Client::SqlServer,
        &[
            "rows affected)",
            "row affected)",
            "row(s) affected)",
            "Zeilen betroffen)",
            "Zeile betroffen)",
            "Zeile(n) betroffen)",
            "lignes affectées)",
            "ligne affectée)",
            "filas afectadas)",
            "fila afectada)",
        ],
    ),
    (Client::Psql, &["rows)", "row)", "Zeilen)", "Zeile)", "lignes)", "ligne)", "filas)", "fila)"]),
    (
        Client::Oracle,
        &[
            "rows selected.",
            "row selected.",
            "rows selected",
            "Zeilen ausgewählt.",
            "Zeile ausgewählt.",
            "lignes sélectionnées.",
            "ligne sélectionnée.",
            "filas seleccionadas.",
            "fila seleccionada.",
        ],
    ),
    (Client::MySql, &["rows in set", "row in set"]),
];

/// The starts of lines that say how a statement went.
const REMARKS: [&str; 6] = [
    "Changed database context to ",
    "Changed language setting to ",
    "Session altered.",
    "Timing is on.",
    "Output format is ",
    "Disconnected from ",
];

/// The same, before a time.
const TIMINGS: [&str; 3] = ["Completion time: ", "Elapsed: ", "Time: "];

impl Footer {
    pub fn parse(line: &str) -> Option<Footer> {
        let text = line.trim();
        let (is_bracketed, bare) =
            text.strip_prefix('(').map_or((false, text), |bare| (true, bare));
        let (count, words) = bare
            .split_once(' ')
            .filter(|(count, _)| count.starts_with(|first: char| first.is_ascii_digit()))?;
        // MySQL's client adds the time that it took.
        let words = words
            .split_once(" in set (")
            .map_or(words, |(start, _)| &words[..start.len() + " in set".len()]);
        let (client, _) = FOOTERS.iter().find(|(_, known)| known.contains(&words))?;
        let rows = count
            .replace([',', '.'], "")
            .parse()
            .ok()
            .filter(|_| is_bracketed == words.ends_with(')'))?;
        Some(Footer { client: *client, rows, text: text.into() })
    }
}

/// The client whose prompt starts the line: `SQL>`, `1>`, `shop=#` or `mysql>`.
pub(super) fn prompt(line: &str) -> Option<Client> {
    let word = line.split(' ').next()?;
    let name = word.strip_suffix(['>', '#'])?;
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    };
    match name {
        "SQL" => Some(Client::Oracle),
        "mysql" => Some(Client::MySql),
        _ if word.ends_with('>') && name.parse::<u16>().is_ok() => Some(Client::SqlServer),
        _ => name.strip_suffix(['=', '-']).is_some_and(is_name).then_some(Client::Psql),
    }
}

fn is_remark(line: &str) -> bool {
    let is_timing =
        |start| line.strip_prefix(start).is_some_and(|time| time.starts_with(char::is_numeric));
    (REMARKS.iter().any(|start| line.starts_with(start)) || TIMINGS.into_iter().any(is_timing))
        && !line.contains([',', ';', '|', '\t'])
}

/// How SQL*Plus and sqlcmd start to say that a query failed, which may be after some rows.
pub(super) fn is_failure(line: &str) -> bool {
    line == "ERROR:"
        || line
            .strip_prefix("Msg ")
            .and_then(|rest| rest.split_once(", Level "))
            .is_some_and(|(number, _)| number.parse::<u32>().is_ok())
}

/// How many of the first lines are a banner, prompts and remarks, and the client that printed them.
pub(super) fn preamble(lines: &[String]) -> (usize, Option<Client>) {
    let first = lines.iter().find(|line| !line.trim().is_empty());
    let mut is_in_banner =
        first.is_some_and(|line| line.starts_with("SQL*Plus: ") || line.starts_with("SQLcl: "));
    let (mut length, mut client) = (0, None);
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        // SQL*Plus numbers the further lines of a statement, right below its prompt.
        let number = line.get(..4).map(|start| start.trim().trim_end_matches('*').parse::<u8>());
        let goes_on =
            client == Some(Client::Oracle) && at == length && matches!(number, Some(Ok(_)));
        // A statement starts at `1>` or `shop=#`, and only then goes on at `2>` or `shop-#`.
        let word = line.split(' ').next().unwrap_or_default();
        let starts = word == "1>" || word.ends_with("=#") || word.ends_with("=>");
        match prompt(line).filter(|own| {
            starts || client.is_some() || matches!(own, Client::Oracle | Client::MySql)
        }) {
            Some(own) => (client, is_in_banner) = (Some(own), false),
            None if is_in_banner => continue,
            None if goes_on || is_remark(line) || Footer::parse(line).is_some() => {}
            None => break,
        }
        length = at + 1;
    }
    (length, client)
}

/// The text without the footer, remarks and prompts at its end. Remarks may be rows, unless a client is known.
pub(super) fn without_postamble(
    input: &Input,
    is_from_client: bool,
) -> Result<(Input, Option<Footer>), ReadError> {
    const MOST_LINES: usize = 20;
    let (mut rest, mut table) = (input.clone(), input.clone());
    for _ in 0..MOST_LINES {
        let Some((line, before)) = last_line(&rest)? else { break };
        if let Some(footer) = Footer::parse(&line) {
            // All but psql leave a blank line above it.
            let above = last_line(&before)?
                .filter(|(above, _)| above.is_empty() && footer.client != Client::Psql);
            let table = above.map_or(before, |(_, table)| table);
            let warning = last_line(&table)?
                .filter(|(line, _)| line.starts_with("Warning: Null value is eliminated"));
            return Ok((warning.map_or(table, |(_, table)| table), Some(footer)));
        } else if prompt(&line).is_some() || is_remark(&line) {
            table = if is_from_client || line.trim().eq_ignore_ascii_case("SQL> spool off") {
                before.clone()
            } else {
                table
            };
        } else if !line.trim().is_empty() {
            break;
        }
        rest = before;
    }
    Ok((table, None))
}
