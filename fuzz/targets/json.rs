//! JSON. Whatever is read must be JSON to `serde_json` too, and plain records must all be rows.
#![no_main]

use serde_json::value::RawValue;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((source, batches)) = tabdelta_fuzz::read(data, "json") else { return };
    let text = String::from_utf8_lossy(&data[1..]);
    if !text.starts_with(['{', '[']) || text.contains("NaN") || text.contains("Infinity") {
        return;
    }
    let values: Vec<&RawValue> =
        serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect();
    let rows = serde_json::from_str::<Vec<&RawValue>>(&text).unwrap_or(values);
    assert!(
        !source.notes().is_empty()
            || batches.iter().map(|batch| batch.num_rows()).sum::<usize>() == rows.len()
    );
});
