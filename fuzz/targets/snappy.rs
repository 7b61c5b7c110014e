//! Our Snappy decoder against the `snap` crate's, on any bytes and on their compressed form.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    #[cfg(target_arch = "x86_64")]
    if let Some(decompress) = tabdelta_files::snappy_decoder() {
        const MOST: usize = 1 << 20;
        let ours = |stream: &[u8]| {
            let mut output = Vec::new();
            decompress(stream, MOST, &mut output).map(|()| output)
        };
        let mut stream = snap::raw::Encoder::new().compress_vec(bytes).unwrap();
        assert_eq!(ours(&stream).as_deref(), Some(bytes));
        let middle = stream.len() / 2;
        stream[middle] ^= bytes.first().unwrap_or(&0);
        for stream in [bytes, &stream] {
            if snap::raw::decompress_len(stream).is_ok_and(|length| (1..=MOST).contains(&length)) {
                assert_eq!(ours(stream), snap::raw::Decoder::new().decompress_vec(stream).ok());
            }
        }
    }
});
