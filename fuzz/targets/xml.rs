//! XML records.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| drop(tabdelta_fuzz::read(data, "xml")));
