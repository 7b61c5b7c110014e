//! Reading in step, and skipping equal bytes, against the plain hash join that `oracle` vouches for.

use std::path::PathBuf;

use rand::prelude::*;
use tabdelta::Strategy::{HashJoin, InStep, KeysFirst, Partitioned};
use tabdelta::internal::Tuning;
use tabdelta::{Budget, ColumnRule, Diff, Error, Kind, Options, Strategy, Table};
use tempfile::TempDir;

use crate::snapshots::{Format, Key, Parts, Row, VALUES, parts, place, store};
use crate::support::{on_threads, texts};

struct Case {
    random: StdRng,
    key: Key,
    format: Format,
    sides: [Parts; 2],
    options: Options,
    repeats_many: bool,
    folder: TempDir,
}

/// How a diff ran.
struct Ran {
    strategies: Vec<Strategy>,
    skipped_rows: u64,
    has_failed: bool,
}

impl Case {
    fn new(seed: u64) -> Case {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let (key, format) = (Key::ALL[seed as usize % 5], Format::ALL[seed as usize / 5 % 5]);
        let tuning = Tuning {
            seed: random.random(),
            spill_after: *[0, 3000, usize::MAX, usize::MAX].choose(&mut random).unwrap(),
            chunk_bytes: Some(*[700, 3000].choose(&mut random).unwrap()),
            lookahead_rows: *[64, 1 << 16].choose(&mut random).unwrap(),
            ..Tuning::default()
        };
        let tolerance = ColumnRule {
            column: Some("price".into()),
            abs_tol: "0.01".parse().ok(),
            ..ColumnRule::default()
        };
        let options = Options {
            columns: Vec::from_iter(random.random_bool(0.25).then_some(tolerance)),
            ignore: Vec::from_iter(random.random_bool(0.25).then(|| "note".into())),
            no_before: random.random_bool(0.25),
            sample_rows: *[0, 2].choose(&mut random).unwrap(),
            tuning,
            ..Options::keyed(key.names().iter().copied())
        };
        let sides = [parts(12, 50), parts(12, 50)];
        Case {
            random,
            key,
            format,
            sides,
            options,
            repeats_many: false,
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn update(&mut self, rows: usize) {
        for _ in 0..rows {
            let (part, row) = place(&self.sides[1], &mut self.random);
            self.sides[1][part][row].edits[self.random.random_range(0..VALUES)] +=
                self.random.random_range(1..4);
        }
    }

    fn remove(&mut self, side: usize) -> Row {
        let (part, row) = place(&self.sides[side], &mut self.random);
        self.sides[side][part].remove(row)
    }

    fn put(&mut self, side: usize, row: Row) {
        let (part, at) = place(&self.sides[side], &mut self.random);
        self.sides[side][part].insert(at + self.random.random_range(0..2), row);
    }

    /// Updates, inserts and deletes a few rows.
    fn edit(&mut self) {
        let updates = self.random.random_range(0..8);
        self.update(updates);
        for side in [0, 1] {
            (0..self.random.random_range(0..3)).for_each(|_| _ = self.remove(side));
        }
    }

    /// Checks that it finds what the plain join does: the rows in their order, the summary, or the error.
    fn run(&mut self) -> Ran {
        let style = self.random.random();
        let paths: [PathBuf; 2] = [0, 1].map(|side| {
            store(
                &self.sides[side],
                self.key,
                self.format,
                style,
                &self.folder.path().join(format!("side{side}")),
            )
        });
        let wants_rows = self.random.random_bool(0.7);
        let run = |options: Options, threads| {
            let runtime = on_threads(threads);
            let diff = Diff::new(Table::file(&paths[0]), Table::file(&paths[1]), options)
                .runtime(runtime.clone());
            let found = match wants_rows {
                true => diff.collect().map(|all| {
                    (
                        all.summary,
                        [all.inserts, all.updates, all.deletes, all.before]
                            .map(|rows| texts(&rows)),
                    )
                }),
                false => diff.summarise().map(|summary| (summary, Default::default())),
            };
            // Of many repeated keys, any may be the examples.
            let said = |error: Error| match error {
                Error::DuplicateKeys { table, .. } if self.repeats_many => table.name,
                error => error.to_string(),
            };
            (found.map_err(said), runtime.progress)
        };
        let tuning = Tuning { in_step: false, shortcuts: false, ..self.options.tuning };
        let threads = *[1, 2, 3, 64].choose(&mut self.random).unwrap();
        let (expected, plain) = run(Options { tuning, ..self.options.clone() }, 1);
        let (found, progress) = run(self.options.clone(), threads);
        assert!(!plain.strategies().contains(&InStep));
        assert_eq!(found, expected, "{:?} in {:?} on {threads} threads", self.key, self.format);
        Ran {
            strategies: progress.strategies(),
            skipped_rows: progress.skipped_rows(),
            has_failed: found.is_err(),
        }
    }

    /// The rows of the parts whose keys are the same on both sides.
    fn twin_rows(&self) -> u64 {
        let [old, new] = self.sides.each_ref().map(|parts| {
            parts
                .iter()
                .map(|part| part.iter().map(|row| row.id).collect::<Vec<_>>())
                .collect::<Vec<_>>()
        });
        old.iter().filter(|ids| new.contains(ids)).map(|ids| ids.len() as u64).sum()
    }
}

#[test]
fn a_few_edits_are_found_in_step_and_the_parts_without_any_are_skipped() {
    for seed in 0..100 {
        let mut case = Case::new(seed);
        case.edit();
        let ran = case.run();
        assert_eq!((&ran.strategies[..], ran.has_failed), (&[InStep][..], false));
        match case.format {
            Format::RowGroups | Format::ParquetParts => {
                assert_eq!(ran.skipped_rows, case.twin_rows())
            }
            Format::CsvParts if case.options.columns.is_empty() => assert!(ran.skipped_rows > 0),
            _ => {}
        }
    }
}

#[test]
fn text_is_skipped_up_to_its_first_change() {
    for seed in (10..15).chain(35..40) {
        let mut case = Case::new(seed);
        case.options.columns.clear();
        case.options.tuning.chunk_bytes = Some(4000);
        assert_eq!(case.run().skipped_rows, 600);
        case.sides[1][11][49].edits[0] += 1;
        case.sides[1][11].push(Row { id: 9999, edits: [0; VALUES] });
        assert!((500..600).contains(&case.run().skipped_rows));
    }
}

#[test]
fn rows_and_parts_that_moved_are_joined_afterwards() {
    for seed in 100..175 {
        let mut case = Case::new(seed);
        case.edit();
        for _ in 0..case.random.random_range(1..5) {
            let mut row = case.remove(1);
            row.edits[case.random.random_range(0..VALUES)] += case.random.random_range(0..3);
            case.put(1, row);
        }
        match seed % 3 {
            0 => case.sides[1].swap(7, 11),
            1 => case.sides[1][8..].iter_mut().for_each(|part| part.shuffle(&mut case.random)),
            _ => {}
        }
        let ran = case.run();
        assert_eq!((ran.strategies[0], ran.has_failed), (InStep, false));
    }
}

#[test]
fn a_repeated_key_is_the_same_error_also_inside_skipped_parts() {
    for seed in 200..325 {
        let mut case = Case::new(seed);
        // So many rows that the repeat often lies beyond those that the trial reads.
        case.sides =
            [parts(12, 50 + 350 * (seed % 2) as i64), parts(12, 50 + 350 * (seed % 2) as i64)];
        let (part, row) = place(&case.sides[0], &mut case.random);
        let (copy, (other, at)) =
            (case.sides[0][part][row], place(&case.sides[0], &mut case.random));
        let sides: &[usize] = [&[0][..], &[1], &[0, 1]].choose(&mut case.random).unwrap();
        for &side in sides {
            match seed % 7 {
                0 => case.sides[side][part].insert(row, copy),
                1 => {
                    let whole = case.sides[side][part].clone();
                    case.sides[side].push(whole);
                    case.repeats_many = true;
                }
                _ => case.sides[side][other].insert(at, copy),
            }
        }
        case.update(2);
        let ran = case.run();
        assert!(ran.has_failed && ran.strategies.last() != Some(&InStep));
    }
}

#[test]
fn the_hash_join_takes_over_where_the_orders_part() {
    for seed in 400..425 {
        let mut case = Case::new(seed);
        case.options.tuning = Tuning { lookahead_rows: 64, ..Tuning::default() };
        case.sides = [parts(10, 1500), parts(10, 1500)];
        let (mut rows, in_order) = (case.sides[1].concat(), [0, 1500][seed as usize % 2]);
        rows[in_order..].shuffle(&mut case.random);
        case.sides[1] = rows.chunks(1500).map(Vec::from).collect();
        case.update(5);
        let strategies = case.run().strategies;
        assert!(matches!(strategies[..], [.., HashJoin | KeysFirst]), "{strategies:?}");
        assert_eq!(strategies[0] == InStep, in_order > 0);
    }
}

#[test]
fn a_window_that_has_rolled_on_stays_in_step() {
    for seed in (500..525).step_by(5) {
        let mut case = Case::new(seed);
        case.options.tuning.lookahead_rows = 16;
        case.sides = [parts(40, 20), parts(43, 20)];
        case.sides[1].drain(..3);
        case.sides[1].iter_mut().for_each(|part| _ = part.remove(7));
        case.key = Key::Numeral;
        case.format = if case.format.is_text() { Format::Csv } else { Format::RowGroups };
        assert_eq!(case.run().strategies, [InStep]);
    }
}

#[test]
fn without_a_key_the_later_of_equal_rows_are_still_the_surplus() {
    for seed in 600..650 {
        let mut case = Case::new(seed);
        case.options =
            Options { key: Vec::new(), no_key: true, columns: Vec::new(), ..case.options };
        case.edit();
        assert_eq!(case.run().strategies, [InStep]);
        // OLD ends with a copy of its first row, and NEW keeps only that copy.
        let copy = case.sides[0][0][0];
        case.sides.iter_mut().for_each(|parts| parts[11].push(copy));
        case.sides[1][0].remove(0);
        assert_eq!(case.run().strategies.last(), Some(&Partitioned));
        case.sides[1] = case.sides[0].clone();
        let ran = case.run();
        assert!(case.format != Format::RowGroups || ran.strategies == [InStep]);
    }
}

#[test]
fn a_bad_value_is_an_error_even_where_both_sides_have_it() {
    for seed in 700..725 {
        let mut case = Case::new(seed);
        case.options.ignore.clear();
        case.options.columns = vec![ColumnRule {
            column: Some("note".into()),
            kind: Some(Kind::Uuid),
            ..ColumnRule::default()
        }];
        assert!(case.run().has_failed);
    }
}

#[test]
fn row_groups_that_threads_share_are_skipped_too() {
    let mut case = Case::new(0);
    case.options =
        Options { memory: Budget::new(Budget::SMALLEST).unwrap(), ..Options::keyed(["id"]) };
    case.sides = [parts(2, 132_000), parts(2, 132_000)];
    case.sides[1][0][100_000].edits[4] += 1;
    case.sides[1][1].remove(9000);
    let ran = case.run();
    assert_eq!((ran.strategies, ran.skipped_rows), (vec![InStep], 132_000));
}

#[cfg(feature = "sql")]
#[test]
fn a_condition_sees_every_row_in_step() {
    for seed in 800..825 {
        let mut case = Case::new(seed);
        let condition = if case.format.is_text() { "state = '1'" } else { "count % 2 = 0" };
        case.options.filter = Some(tabdelta::condition(condition));
        case.update(40);
        case.edit();
        let ran = case.run();
        assert_eq!((&ran.strategies[..], ran.has_failed), (&[InStep][..], false));
    }
}

#[cfg(feature = "sql")]
#[test]
fn a_query_of_single_rows_runs_on_each_split_and_can_be_read_again() {
    for seed in (900..925).step_by(5) {
        let mut case = Case::new(seed);
        case.update(200);
        let paths = [0, 1].map(|side| {
            store(
                &case.sides[side],
                case.key,
                case.format,
                0,
                &case.folder.path().join(format!("side{side}")),
            )
        });
        let run = |rest: &str, spill_after| {
            let sql = Some(format!(
                "SELECT upper(note) AS loud, id, state FROM input WHERE state <> '1' {rest}"
            ));
            let [old, new] = paths.each_ref().map(|path| {
                Table::file(path)
                    .transform(tabdelta::Transform { sql: sql.clone(), ..Default::default() })
            });
            let (runtime, tuning) = (on_threads(64), Tuning { spill_after, ..case.options.tuning });
            let all = Diff::new(old, new, Options { tuning, ..Options::keyed(["id"]) })
                .runtime(runtime.clone())
                .collect()
                .unwrap();
            (
                [all.inserts, all.updates, all.deletes, all.before].map(|rows| texts(&rows)),
                runtime.progress.strategies(),
            )
        };
        let (expected, _) = run("LIMIT 1000000", usize::MAX);
        assert!(!expected[1].is_empty());
        // With no room to keep changed rows, they are fetched through the query once more.
        for spill_after in [0, usize::MAX] {
            assert_eq!(run("", spill_after), (expected.clone(), vec![InStep]));
        }
    }
}
