//! The two hot loops: hashing rows, and probing the join's table.

use std::sync::Arc;
use std::time::Instant;

use arrow_array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, RecordBatchIterator, StringViewArray,
};
use criterion::{Criterion, Throughput, criterion_main};
use rand::prelude::*;
use tabdelta_core::kernels::{Block, Hashes, Index, Matches, Plan, RowHasher};
use tabdelta_core::{Options, RowId, Side, StreamSource};

const BATCH_ROWS: usize = 8192;

fn column(kind: &str, random: &mut StdRng) -> ArrayRef {
    let rows = 0..BATCH_ROWS;
    match kind {
        "integers" => Arc::new(Int64Array::from_iter_values(rows.map(|_| random.random()))),
        "floats" => Arc::new(Float64Array::from_iter_values(rows.map(|_| random.random()))),
        _ => Arc::new(StringViewArray::from_iter_values(
            rows.map(|_| "x".repeat(random.random_range(1..44))),
        )),
    }
}

fn hash(criterion: &mut Criterion) {
    let mut random = StdRng::seed_from_u64(1);
    let mut group = criterion.benchmark_group("hash a key and 8 columns");
    group.throughput(Throughput::Elements(BATCH_ROWS as u64));
    for kind in ["integers", "floats", "text"] {
        let batch = RecordBatch::try_from_iter(
            (0..9).map(|at| (format!("c{at}"), column(kind, &mut random))),
        )
        .unwrap();
        let source = StreamSource::new(kind, RecordBatchIterator::new([], batch.schema()));
        let plan = Plan::new([&source, &source], &Options::keyed(["c0"])).unwrap();
        let (mut hasher, mut hashes) = (RowHasher::new(&plan, Side::New), Hashes::default());
        group.bench_function(kind, |bencher| {
            bencher.iter(|| hasher.hash(&batch, &mut hashes).unwrap())
        });
    }
}

fn probe(criterion: &mut Criterion) {
    let mut random = StdRng::seed_from_u64(1);
    let mut group = criterion.benchmark_group("probe in shuffled order");
    for rows in [1 << 14, 1 << 23] {
        let old: Vec<[u64; 2]> = (0..rows).map(|_| random.random()).collect();
        let mut new = old.clone();
        new.shuffle(&mut random);
        let batches: Vec<Hashes> = new
            .chunks(BATCH_ROWS)
            .map(|keys| Hashes {
                keys: keys.into(),
                fingerprints: vec![0; keys.len()],
                packed: Vec::new(),
            })
            .collect();
        // A probe claims its entries, so each round needs a fresh table, which is not timed.
        let round = |_| {
            let entries = [Block::new(RowId { split: 0, row: 0 }, &old, &vec![0; old.len()])];
            let index = Index::build(&entries, u64::MAX).unwrap();
            let (start, mut matches) = (Instant::now(), Matches::default());
            batches
                .iter()
                .for_each(|hashes| index.probe(hashes, RowId { split: 0, row: 0 }, &mut matches));
            start.elapsed()
        };
        group.throughput(Throughput::Elements(rows)).sample_size(10);
        group.bench_function(format!("{rows} rows"), |bencher| {
            bencher.iter_custom(|rounds| (0..rounds).map(round).sum())
        });
    }
}

fn benches() {
    let mut criterion = Criterion::default().configure_from_args();
    hash(&mut criterion);
    probe(&mut criterion);
}

criterion_main!(benches);
