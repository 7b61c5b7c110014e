//! The parser against the `csv` crate, with chunks so small that every construct meets a seam.

use std::io::Write;

use arrow_array::cast::AsArray;
use rand::prelude::*;

use super::*;

type Rows = Vec<Vec<Option<String>>>;

fn source(text: &[u8], key: &[&str], chunk_bytes: usize) -> Result<CsvSource, ReadError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text).unwrap();
    let input = Input::open(file.path(), &Default::default())?;
    let key: Vec<String> = key.iter().map(|&name| name.into()).collect();
    CsvSource::open(input, &key, &Reading::default(), &[], Some(chunk_bytes))
}

/// Reads all chunks at once, last first, so that threads must guess their seams.
fn rows_of(source: &CsvSource) -> Result<Rows, ReadError> {
    let columns: Vec<usize> = (0..source.schema.fields().len()).collect();
    let mut splits = source.splits(&columns)?.peekable();
    let mut rows = Vec::new();
    while splits.peek().is_some() {
        let wave: Vec<_> = splits.by_ref().take(3).collect();
        let batches: Vec<Result<Vec<_>, _>> = std::thread::scope(|scope| {
            let threads: Vec<_> = wave
                .into_iter()
                .rev()
                .map(|split| scope.spawn(|| split?.read(None)?.collect()))
                .collect();
            threads.into_iter().rev().map(|thread| thread.join().unwrap()).collect()
        });
        for batch in batches.into_iter().collect::<Result<Vec<_>, _>>()?.concat() {
            batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
            let mut columns: Vec<_> =
                batch.columns().iter().map(|column| column.as_string_view().iter()).collect();
            rows.extend((0..batch.num_rows()).map(|_| {
                columns.iter_mut().map(|values| values.next().unwrap().map(String::from)).collect()
            }));
        }
    }
    Ok(rows)
}

fn read(text: &str, key: &[&str]) -> (Vec<String>, Rows) {
    let source = source(text.as_bytes(), key, 5).unwrap();
    (source.header.names.clone(), rows_of(&source).unwrap())
}

fn refusal(text: &[u8], key: &[&str], chunk_bytes: usize) -> (Option<Place>, String) {
    let error = source(text, key, chunk_bytes).and_then(|source| rows_of(&source)).unwrap_err();
    (error.place, error.cause.to_string())
}

fn reference(text: &[u8]) -> Result<Vec<Vec<String>>, ::csv::Error> {
    ::csv::Reader::from_reader(text)
        .records()
        .map(|record| Ok(record?.iter().map(String::from).collect()))
        .collect()
}

fn without_nulls(rows: Rows) -> Vec<Vec<String>> {
    rows.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()).collect()
}

fn random_csv(random: &mut StdRng) -> String {
    const PIECES: [&str; 10] =
        ["a", "é", " ", "\"", "\"\"", ",", "\n", "\r\n", "\r", "longer than a view"];
    let line_end = *["\n", "\r\n", "\r"].choose(random).unwrap();
    let mut text = String::from("a,b,c");
    for _ in 0..random.random_range(0..25) {
        let fields = [(); 3].map(|_| {
            let value: String =
                (0..random.random_range(0..5)).map(|_| *PIECES.choose(random).unwrap()).collect();
            let must_quote = value.starts_with('"') || value.contains([',', '\n', '\r']);
            if must_quote || random.random_bool(0.2) {
                format!("\"{}\"", value.replace('"', "\"\""))
            } else {
                value
            }
        });
        text += &line_end.repeat(if random.random_bool(0.1) { 2 } else { 1 });
        text += &fields.join(",");
    }
    text + &line_end.repeat(random.random_range(0..3))
}

#[test]
fn valid_text_reads_as_the_csv_crate_reads_it() {
    for seed in 0..300 {
        let mut random = StdRng::seed_from_u64(seed);
        let text = random_csv(&mut random);
        let chunk_bytes = *[3, 7, 33, 64, 200, 5000].choose(&mut random).unwrap();
        let rows = rows_of(&source(text.as_bytes(), &[], chunk_bytes).unwrap()).unwrap();
        assert_eq!(
            without_nulls(rows),
            reference(text.as_bytes()).unwrap(),
            "seed {seed}: {text:?}"
        );
    }
}

#[test]
fn a_few_rows_read_again_are_the_rows_of_the_first_pass() {
    for seed in 0..40 {
        let mut random = StdRng::seed_from_u64(seed);
        let text: Vec<String> = (0..30).map(|_| random_csv(&mut random)).collect();
        let source = source(text.join("\n,,\n").as_bytes(), &["a"], 1 << 20).unwrap();
        let all = rows_of(&source).unwrap();
        let mut wanted =
            vec![0, random.random_range(1..all.len() as u32 - 1), all.len() as u32 - 1];
        wanted.drain(..seed as usize % 3);
        let split = source.splits(&[2]).unwrap().next().unwrap().unwrap();
        let batch = split.read(Some(&wanted)).unwrap().next().unwrap().unwrap();
        let expected: Vec<_> = wanted.iter().map(|&row| all[row as usize][2].as_deref()).collect();
        assert_eq!(
            batch.column(0).as_string_view().iter().collect::<Vec<_>>(),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn damaged_text_has_one_outcome_at_every_chunk_size_and_is_never_misread() {
    let mut refused = 0;
    for seed in 0..400 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut text = (random_csv(&mut random) + "\nx,y,z\n").into_bytes();
        let at = random.random_range(7..text.len());
        text[at] = *b"\",\nx".choose(&mut random).unwrap();
        let [small, large] = [13, 5000].map(|chunk_bytes| {
            let rows = source(&text, &[], chunk_bytes).and_then(|source| rows_of(&source));
            rows.map(without_nulls).map_err(|error| error.place.unwrap())
        });
        assert_eq!(small.as_ref().ok(), large.as_ref().ok(), "seed {seed}");
        refused += usize::from(large.is_err());
        // The reference refuses a short line of spaces and delimiters, which counts as blank here.
        if let (Ok(rows), Ok(expected)) = (large, reference(&text)) {
            assert_eq!(rows, expected, "seed {seed}");
        }
    }
    assert!(refused > 100, "only {refused} of the damaged texts were refused");
}

#[test]
fn faults_name_their_line() {
    let cases: [(&[u8], u64, &str); 8] = [
        (b"id,v\n1,a\n2,\"b\n3,c\n", 3, "never closed"),
        (b"id,v\r\n1,\"a\r\nb\"\r\n2,\"b\r\n3,\"c\"\r\n", 4, "goes on after"),
        (b"id,v\n1,\"a\"b\n", 2, "not doubled"),
        (b"id,v\r1,a\r\r2,b,c\r", 4, "3 fields but the header has 2"),
        (b"id,v\n1,a\n2", 3, "1 field but"),
        (b"id,v\n1,a\n2,K\xF6ln\n", 3, "UTF-8"),
        (b"i\0d\0", 1, "--encoding"),
        (b"id,v,\n1,a,\n2,b,c\n", 3, "does not name"),
    ];
    for (text, line, words) in cases {
        for chunk_bytes in [1, 4, 1000] {
            let (place, cause) = refusal(text, &["id"], chunk_bytes);
            assert_eq!(place, Some(Place::Line(line)), "{cause}");
            assert!(cause.contains(words), "{cause}");
        }
    }
}

#[test]
fn only_a_bare_empty_field_is_null() {
    assert_eq!(
        read("id,a,b\n1,,\"\"\n", &["id"]).1,
        [[Some("1".into()), None, Some(String::new())]]
    );
}

#[test]
fn files_as_people_save_them_read_like_a_clean_one() {
    let clean = read("id,name\n1,\"Berg, A; B\"\n2,Zoë\n", &["id"]);
    for text in [
        "id;name\n1;\"Berg, A; B\"\n2;Zoë",
        "id\tname\r1\tBerg, A; B\r2\tZoë\r",
        "\u{feff}\"id\"|\"name\"\r\n1|Berg, A; B\r\n2|Zoë\r\n\r\n",
        "sep=;\nid;name\n1;\"Berg, A; B\"\n2;Zoë\n",
        "Customers\nas of March 1\n\nid,name\n1,\"Berg, A; B\"\n2,Zoë\n",
        "Customers,,\n,,\nid,name,\n1,\"Berg, A; B\",\n,,\n \n2,Zoë,\n,,\n\"\",\"\",\n",
        ",id,,name\n,1,,\"Berg, A; B\"\n,2,,Zoë\n",
        "id,name\n1,\"Berg, A; B\",\n2,Zoë,\n",
        "id,name,\n1,\"Berg, A; B\"\n2,Zoë\n",
        "Run on 1 March, 2024\r\n\r\nid,name\r\n1,\"Berg, A; B\"\r\n2,Zoë\r\n",
        "Export,2024\nid,name\n1,\"Berg, A; B\"\n2,Zoë\n",
        "ID\n\nid,name\n1,\"Berg, A; B\"\n2,Zoë\n",
    ] {
        assert_eq!(read(text, &["id"]), clean, "{text:?}");
    }
}

#[test]
fn a_row_that_spells_the_key_is_not_taken_for_the_header() {
    assert_eq!(read("code,v\n1,a\nid,b\n", &["id"]).0, ["code", "v"]);
}

#[test]
fn without_a_key_empty_rows_are_data_and_only_a_sure_title_is_skipped() {
    assert_eq!(read("a,b\n,\n\n", &[]).1, [[None, None]]);
    assert_eq!(read("a\r\n\r\nx\r\n", &[]).1, [[None], [Some("x".into())]]);
    assert_eq!(read("Customers\n\nid,name\n1,a\n2,b\n", &[]).0, ["id", "name"]);
    assert_eq!(read("Customers\nid,name,city\n1,a,x\n", &[]).0, ["id", "name", "city"]);
    assert_eq!(read(",name\nx,a\ny,b\n", &[]).0, ["column1", "name"]);
    let (place, cause) = refusal(b"name\nBerg, A\nLund, B\n", &[], 100);
    assert_eq!(place, Some(Place::Line(1)));
    assert!(cause.contains("--skip-rows"), "{cause}");
}

#[test]
fn an_image_has_just_the_quotes_that_its_values_need() {
    let mut random = StdRng::seed_from_u64(9);
    for _ in 0..500 {
        let text = random_csv(&mut random);
        let source = source(text.as_bytes(), &[], random.random_range(5..400)).unwrap();
        let least = |value: String| match value.contains([',', '"', '\r', '\n']) {
            true => format!("\"{}\"", value.replace('"', "\"\"")),
            false => value,
        };
        let rows = without_nulls(rows_of(&source).unwrap()).into_iter();
        let expected: Vec<_> =
            rows.map(|row| row.into_iter().map(least).collect::<Vec<_>>().join(",")).collect();
        let mut images = Vec::new();
        for split in source.splits_with_records(&[]).unwrap() {
            for batch in split.unwrap().read(None).unwrap().map(Result::unwrap) {
                let own = batch.column(0).as_binary_view().iter().flatten();
                images.extend(own.map(|image| String::from_utf8(image.to_vec()).unwrap()));
            }
        }
        assert_eq!(images, expected, "{text:?}");
    }
}
