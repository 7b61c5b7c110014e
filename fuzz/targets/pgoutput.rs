//! The messages of PostgreSQL's logical decoding.
#![no_main]

#[path = "../../engine/db/src/postgres/capture/pgoutput.rs"]
mod pgoutput;

libfuzzer_sys::fuzz_target!(|data: &[u8]| drop(pgoutput::parse(data)));
