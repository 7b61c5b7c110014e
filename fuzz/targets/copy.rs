//! The output of PostgreSQL's binary COPY. The first bytes choose the columns and where it is cut.
#![no_main]

#[path = "../../engine/db/src/postgres/copy_out.rs"]
mod copy_out;

use arrow_array::ArrayRef;
use copy_out::{HEADER, Parser, Wire, Wire::*};

/// Each row as arrays of one value, if all the bytes are rows.
fn rows(wires: &[Wire], bytes: &[u8], piece: usize) -> Option<(Vec<Vec<ArrayRef>>, bool)> {
    let (mut parser, mut rows) = (Parser::new(wires.into()), Vec::new());
    for piece in bytes.chunks(piece) {
        parser.push(piece);
        for columns in parser.take_rows().ok()?.iter() {
            let row = |row| columns.iter().map(|column| column.slice(row, 1)).collect();
            rows.extend((0..columns[0].len()).map(row));
        }
    }
    Some((rows, parser.is_finished()))
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    const WIRES: [Wire; 10] =
        [Boolean, Int16, Int32, Int64, Float32, Float64, Numeric(0), Numeric(9), Text, Bytes];
    let Some(([piece, width, kinds @ ..], body)) = data.split_first_chunk::<5>() else { return };
    let wires = kinds.map(|kind| WIRES[usize::from(kind) % WIRES.len()]);
    let (wires, bytes) = (&wires[..=usize::from(*width) % wires.len()], [HEADER, body].concat());
    assert_eq!(rows(wires, &bytes, usize::from(*piece) + 1), rows(wires, &bytes, bytes.len()));
});
