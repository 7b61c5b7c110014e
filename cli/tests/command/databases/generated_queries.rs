//! Makes up queries from `testdata/sql/grammar.txt`. Each must give PostgreSQL's result, or be refused.
//!
//! `TABDELTA_TEST_QUERIES` gives other seeds, as in `0..5000`.

use std::collections::HashMap;
use std::sync::Mutex;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::backends::submit;
use super::{Database, Engine};
use crate::support::{ROOT, run};

/// Each column's name, its type in PostgreSQL and for `--type`, and the values that it draws from.
const COLUMNS: [(&str, &str, &str, &str); 12] = [
    ("i", "int", "integer", "0|1|-1|7|20|-32768|50000"),
    ("b", "bigint", "integer", "3|100|-9|4000000000|20"),
    ("n", "numeric", "decimal", "9.5|9.50|100|0.07|0.19|-2.5|20|1234567.891|0"),
    ("d", "numeric(12, 2)", "decimal", "10.00|20.01|0.05|3.00|-2.50|9.50|9999999.99"),
    ("f", "float8", "float", "0.1|2.5|-3.5|20|1e15|0.00001|0|9.5"),
    ("v", "text COLLATE \"C\"", "text", "ab|AB||x y| pad |a'b|007|10"),
    (
        "ts",
        "timestamp",
        "timestamp",
        "2024-01-31 23:30:00|2024-02-29 00:00:00|9999-12-31 00:00:00|1969-12-31 23:59:59.5",
    ),
    (
        "tz",
        "timestamptz",
        "instant",
        "2024-02-29 00:00:00+00|2024-03-31 23:30:00-04|9999-12-31 00:00:00+00",
    ),
    ("day", "date", "date", "2024-01-31|2024-02-29|9999-12-31|1999-12-31|2021-01-03"),
    (
        "u",
        "uuid",
        "uuid",
        "00000000-0000-0000-0000-00000000000a|F0000000-0000-0000-0000-00000000000B",
    ),
    ("j", "jsonb", "json", r#"{"a": [2], "b": 1}|{"b":1.00,"a":[2.0]}|[1]|"x""#),
    ("ok", "boolean", "boolean", "true|false"),
];

/// Fills a table, and writes it as a German spreadsheet would too.
fn fill(database: &Database, table: &str, random: &mut StdRng) {
    let definitions = COLUMNS.map(|(name, definition, ..)| format!("{name} {definition}"));
    let (mut rows, mut csv) =
        (Vec::new(), format!("id;{}\n", COLUMNS.map(|(name, ..)| name).join(";")));
    for id in 1..=16 {
        let (mut literals, mut fields) = (vec![id.to_string()], vec![id.to_string()]);
        for (_, _, kind, values) in COLUMNS {
            let value = values
                .split('|')
                .collect::<Vec<_>>()
                .choose(random)
                .copied()
                .filter(|_| random.random_ratio(6, 7));
            literals.push(
                value.map_or("NULL".into(), |value| format!("'{}'", value.replace('\'', "''"))),
            );
            fields.push(value.map_or(String::new(), |value| match kind {
                "decimal" | "float" => value.replace('.', ","),
                "date" | "timestamp" | "instant" => {
                    format!("{}.{}.{}{}", &value[8..10], &value[5..7], &value[..4], &value[10..])
                }
                _ => format!("\"{}\"", value.replace('"', "\"\"")),
            }));
        }
        rows.push(format!("({})", literals.join(", ")));
        csv += &(fields.join(";") + "\n");
    }
    database.sql(&format!(
        "CREATE TABLE {table} (id int, {}); INSERT INTO {table} VALUES {}",
        definitions.join(", "),
        rows.join(", ")
    ));
    database.folder.write(&format!("{table}.csv"), csv);
}

struct Grammar<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Grammar<'a> {
    fn parse(text: &'a str) -> Self {
        let sections = text.split("\n[").skip(1).filter_map(|section| section.split_once("]\n"));
        Grammar(sections.map(|(name, lines)| (name, lines.trim().lines().collect())).collect())
    }

    /// The deeper it is, the harder it tries to pick a line that ends there.
    fn expand(&self, name: &str, depth: usize, random: &mut StdRng) -> String {
        let draws =
            (0..1 + depth.saturating_sub(1).pow(3)).map(|_| *self.0[name].choose(random).unwrap());
        let line = draws.min_by_key(|line| line.matches('{').count()).unwrap();
        let mut parts = line.split('{');
        let start = parts.next().unwrap().to_string();
        parts.fold(start, |text, part| {
            match part.split_once('}').filter(|(name, _)| self.0.contains_key(name)) {
                Some((name, rest)) => {
                    let is_choice = matches!(name, "any" | "num" | "moment" | "ordered");
                    text + &self.expand(name, depth + usize::from(!is_choice), random) + rest
                }
                None => text + "{" + part,
            }
        })
    }
}

enum Verdict {
    Agrees,
    Refused(String),
    Differs(String),
}

/// Even seeds read PostgreSQL's tables, and odd ones their exports.
fn judge(database: &Database, grammar: &Grammar<'_>, seed: u64) -> Verdict {
    let mut random = StdRng::seed_from_u64(seed);
    loop {
        let query = grammar.expand("query", 0, &mut random);
        let mut diff = database.command("diff --no-key --timezone UTC");
        diff.args([&database.url, "--old-query", &query, "--new-sql", &query]);
        if seed.is_multiple_of(2) {
            diff.args([
                database.table("input"),
                format!("--input=other={}", database.table("other")),
            ]);
        } else {
            diff.args(["input.csv", "--input=other=other.csv", "--new-null=", "--type=id=integer"]);
            diff.args(COLUMNS.map(|(name, _, kind, _)| format!("--type={name}={kind}")));
        }
        let ran = run(&mut diff);
        let report = format!("seed {seed}: {query}\n{}{}", ran.stdout, ran.stderr);
        match ran.status {
            Some(0) => return Verdict::Agrees,
            // PostgreSQL has no result either, as after an overflow.
            Some(2)
                if !submit(database.client(), &query)
                    .wait_with_output()
                    .unwrap()
                    .stderr
                    .is_empty() => {}
            Some(2) if !ran.stderr.to_lowercase().contains("internal") => {
                return Verdict::Refused(report);
            }
            _ => return Verdict::Differs(report),
        }
    }
}

#[test]
fn generated_queries_agree_with_postgresql() {
    let seeds = std::env::var("TABDELTA_TEST_QUERIES").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds: std::ops::Range<u64> = first.parse().unwrap()..end.parse().unwrap();
    let (database, mut random) =
        (Database::new(Engine::Postgres, "SELECT 1"), StdRng::seed_from_u64(seeds.start));
    ["input", "other"].into_iter().for_each(|table| fill(&database, table, &mut random));
    let text = std::fs::read_to_string(format!("{ROOT}/testdata/sql/grammar.txt")).unwrap();
    let (grammar, total, seeds) = (Grammar::parse(&text), seeds.clone().count(), Mutex::new(seeds));
    let next = || seeds.lock().unwrap().next();
    let verdicts: Vec<Verdict> = std::thread::scope(|scope| {
        let work = || {
            std::iter::from_fn(next)
                .map(|seed| judge(&database, &grammar, seed))
                .collect::<Vec<_>>()
        };
        [(); 3]
            .map(|()| scope.spawn(work))
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    let (mut refused, mut wrong) = (Vec::new(), Vec::new());
    for verdict in verdicts {
        match verdict {
            Verdict::Agrees => {}
            Verdict::Refused(report) => refused.push(report),
            Verdict::Differs(report) => wrong.push(report),
        }
    }
    println!("{}\n{} of {total} queries were refused", refused.join("\n"), refused.len());
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.join("\n"));
    assert!(refused.len() * 20 <= total, "over 5% were refused");
}
