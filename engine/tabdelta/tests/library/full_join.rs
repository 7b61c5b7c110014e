//! The engine against DataFusion's FULL JOIN, which shares none of its code.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Decimal128Array, Int64Array, RecordBatch, StringArray};
use rand::prelude::*;
use tabdelta::{Diff, Options, Transform, condition};

use crate::support::{stream, texts};

/// Few distinct values and many NULLs, in the key too, so that every kind of near miss is common.
fn table(random: &mut StdRng) -> RecordBatch {
    let all = (0..40)
        .flat_map(|id| [None, Some(""), Some("a")].map(|part| ((id > 0).then_some(id), part)));
    let mut keys: Vec<_> = all.filter(|_| random.random_bool(0.8)).collect();
    keys.shuffle(random);
    let mut draws = || {
        keys.iter()
            .map(|_| *[None, Some(0), Some(0), Some(0), Some(0), Some(1)].choose(random).unwrap())
            .collect::<Vec<Option<i64>>>()
            .into_iter()
    };
    let columns: [(&str, ArrayRef); 6] = [
        ("id", Arc::new(keys.iter().map(|key| key.0).collect::<Int64Array>())),
        ("part", Arc::new(keys.iter().map(|key| key.1).collect::<StringArray>())),
        ("n", Arc::new(draws().collect::<Int64Array>())),
        (
            "s",
            Arc::new(
                draws()
                    .map(|draw| draw.map(|n| "longer than a view".repeat(n as usize)))
                    .collect::<StringArray>(),
            ),
        ),
        ("d", Arc::new(draws().map(|draw| draw.map(i128::from)).collect::<Decimal128Array>())),
        ("b", Arc::new(draws().map(|draw| draw.map(|n| n == 0)).collect::<BooleanArray>())),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

#[test]
fn a_full_join_finds_the_same_changes() {
    for seed in 0..24 {
        let mut random = StdRng::seed_from_u64(seed);
        let (old, new, is_scoped) = (table(&mut random), table(&mut random), seed % 2 == 1);
        let options = Options {
            filter: is_scoped.then(|| condition("n = 0")),
            ..Options::keyed(["id", "part"])
        };
        let changes = Diff::new(stream(&old, 17), stream(&new, 29), options).collect().unwrap();
        let differs = ["n", "s", "d", "b"]
            .map(|column| format!("(o.{column} IS DISTINCT FROM n.{column})"))
            .join(" OR ");
        let updated = format!("o.here AND n.here AND ({differs})");
        let kinds = [
            ("n", "o.here IS NULL", changes.inserts),
            ("n", &updated, changes.updates),
            ("o", "n.here IS NULL", changes.deletes),
            ("o", &updated, changes.before),
        ];
        for (side, test, found) in kinds {
            let sql = format!(
                "SELECT {side}.* EXCEPT (here) FROM (SELECT *, true AS here FROM input) o FULL JOIN (SELECT *, true AS here FROM newer) n
                ON (o.id IS NOT DISTINCT FROM n.id) AND (o.part IS NOT DISTINCT FROM n.part) WHERE {test} AND ({} OR o.n = 0 OR n.n = 0)",
                !is_scoped
            );
            let joined = stream(&old, 50).transform(Transform {
                sql: Some(sql),
                inputs: vec![("newer".into(), stream(&new, 50))],
                ..Transform::default()
            });
            // Against an empty table, every row of the join is an insert.
            let expected = Diff::new(
                stream(&old.slice(0, 0), 1),
                joined,
                Options { no_key: true, ..Options::default() },
            )
            .collect()
            .unwrap()
            .inserts;
            let [mut found, mut expected] = [texts(&found), texts(&expected)];
            found.sort();
            expected.sort();
            assert!(!expected.is_empty());
            assert_eq!(found, expected, "seed {seed}: {test}");
        }
    }
}
