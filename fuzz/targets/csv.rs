//! Delimited text. What is read without any leniency must be what the `csv` crate reads.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((source, batches)) = tabdelta_fuzz::read(data, "csv") else { return };
    let (text, schema) = (&data[1..], source.schema());
    let Some(delimiter) = source.storage().records().map(|records| records.dialect()) else {
        return;
    };
    let mut reference = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text);
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let has_same_header =
        reference.headers().is_ok_and(|header| header.len() > 1 && header.iter().eq(names));
    if let (true, Ok(expected)) = (
        has_same_header && source.notes().is_empty(),
        reference.records().collect::<Result<Vec<_>, _>>(),
    ) {
        let rows = batches.iter().flat_map(|batch| {
            let value =
                |row, column| tabdelta_core::value_text(batch, column, row).unwrap_or_default();
            (0..batch.num_rows())
                .map(move |row| (0..batch.num_columns()).map(|column| value(row, column)).collect())
        });
        assert_eq!(rows.collect::<Vec<csv::StringRecord>>(), expected);
    }
});
