//! The scanner against `serde_json`, with chunks so small that every construct meets a seam.

use std::io::Write;
use std::os::fd::AsRawFd;

use arrow_array::cast::AsArray;
use rand::prelude::*;
use serde_json::{Value, json};
use tabdelta_core::{Tag, read_all, value_text};

use super::*;

fn source(text: &[u8], chunk_bytes: usize) -> Result<JsonSource, ReadError> {
    // Removing a named file would count as a change to it.
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(text).unwrap();
    JsonSource::open(
        Input::open(format!("/dev/fd/{}", file.as_raw_fd()).as_ref(), &Default::default())?,
        &["id".into()],
        None,
        true,
        Some(chunk_bytes),
    )
}

/// The rows as objects, without their NULLs.
fn rows_of(source: &JsonSource) -> Vec<Value> {
    let rows = read_all(source).map(Result::unwrap).flat_map(|batch| {
        (0..batch.num_rows()).map(move |row| {
            let members =
                batch.schema_ref().fields().iter().enumerate().filter_map(|(at, field)| {
                    let (text, is_string) = (
                        value_text(&batch, at, row)?,
                        field.data_type().is_string() && Tag::of(field).is_none(),
                    );
                    Some((
                        field.name().clone(),
                        if is_string { text.into() } else { serde_json::from_str(&text).unwrap() },
                    ))
                });
            Value::Object(members.collect())
        })
    });
    rows.collect()
}

fn random_rows(random: &mut StdRng) -> Vec<Value> {
    let values = [
        json!(true),
        json!(-7),
        json!(i64::MIN),
        json!(u64::MAX),
        json!(1.5e-9),
        json!(""),
        json!("Zoë {"),
        json!("a \"long\" text,\n{with} \\ escapes"),
        json!([{"id": "]"}, []]),
        json!({}),
    ];
    let palettes = [(); 3].map(|_| [(); 2].map(|_| values.choose(random).unwrap()));
    let row = |id| {
        let mut row = json!({"id": id});
        for (name, palette) in ["a", "b\"é", "ab"].into_iter().zip(palettes) {
            if random.random_bool(0.8) {
                row[name] = (*palette.choose(random).unwrap()).clone();
            }
        }
        row
    };
    (0..30).map(row).collect()
}

fn layouts(rows: &[Value]) -> [String; 6] {
    let joined = |print: fn(&Value) -> String, between| {
        rows.iter().map(print).collect::<Vec<_>>().join(between)
    };
    [
        joined(Value::to_string, "\n"),
        format!("\u{feff}\r\n{}\r\n", joined(Value::to_string, "\r\n\r\n")),
        joined(|row| format!("{row:#}"), ""),
        format!("[\n{}\n]", joined(Value::to_string, ",\n")),
        format!("{:#}", json!(rows)),
        json!({"count": 30, "links": [{"rel": "next"}], "page": {"rows": rows}, "z": [1]})
            .to_string(),
    ]
}

#[test]
fn every_layout_gives_the_rows_at_every_chunk_size() {
    for seed in 0..40 {
        let mut random = StdRng::seed_from_u64(seed);
        let rows = random_rows(&mut random);
        for text in layouts(&rows) {
            let source =
                source(text.as_bytes(), *[7, 64, 300, 9000].choose(&mut random).unwrap()).unwrap();
            assert_eq!(rows_of(&source), rows, "seed {seed}: {text}");
            let id = source.schema.index_of("id").unwrap();
            let splits = source.splits(&[id]).unwrap().zip(&source.survey.chunks);
            let mut end = 0;
            for (split, chunk) in splits {
                end += i64::from(chunk.rows);
                let last =
                    split.unwrap().read(Some(&[chunk.rows - 1])).unwrap().next().unwrap().unwrap();
                assert_eq!(
                    last.column(0).as_primitive::<arrow_array::types::Int64Type>().values(),
                    &[end - 1]
                );
            }
        }
    }
}

#[test]
fn a_file_cut_inside_a_record_or_an_array_is_refused() {
    let [lines, .., array, _, wrapped] = layouts(&random_rows(&mut StdRng::seed_from_u64(1))[..3]);
    for text in [lines, array, wrapped] {
        for end in 1..text.len() {
            let is_whole = serde_json::Deserializer::from_slice(&text.as_bytes()[..end])
                .into_iter::<Value>()
                .all(|value| value.is_ok());
            assert_eq!(
                source(&text.as_bytes()[..end], 20).is_ok(),
                is_whole,
                "{end} bytes of {text}"
            );
        }
    }
}

#[test]
fn faults_name_their_line() {
    let cases: [(&[u8], &str); 9] = [
        (b"{\"id\":007}", "start with 0"),
        (b"{\"id\":2,\"id\":3}", "twice"),
        (b"{\"id\":2,}", "a name"),
        (b"{\"id\":\"K\xF6ln\"}", "--encoding"),
        (b"{\"id\":\"\\q\"}", "no JSON"),
        (b"{\"id\":[1,,2]}", "no JSON"),
        (b"{\"id\":\"a\nb\"}", "closing quote"),
        (b"[2]", "an object"),
        (b"{\"id\":2.}", "a digit"),
    ];
    for (record, words) in cases {
        let error =
            source(&[b"{\"id\":1}\n", record, b"\n{\"id\":9}\n"].concat(), 4).err().unwrap();
        assert_eq!(error.place, Some(Place::Line(2)), "{}", error.cause);
        assert!(error.cause.to_string().contains(words), "{}", error.cause);
    }
}
