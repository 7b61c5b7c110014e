//! The events of MySQL's and MariaDB's binlog.
#![no_main]

#[path = "../../engine/db/src/mysql/capture/binlog_events.rs"]
#[expect(dead_code, reason = "only the decoding is tried")]
mod binlog_events;

use mysql::binlog::BinlogVersion;
use mysql::binlog::events::{Event, FormatDescriptionEvent};

const HEADER: usize = 19;

/// Each event is its type, its length in one byte, and its body. Those after a table's map can use it.
fn decode(mut data: &[u8]) {
    let format = FormatDescriptionEvent::new(BinlogVersion::Version4);
    let mut decoder = binlog_events::Decoder::default();
    while let [kind, length, rest @ ..] = data {
        let (body, rest) = rest.split_at(rest.len().min(usize::from(*length)));
        let mut event = [&[0; HEADER], body].concat();
        event[4] = *kind;
        event[9..13].copy_from_slice(&((HEADER + body.len()) as u32).to_le_bytes());
        if let Ok(event) = Event::read(&format, &event[..]) {
            decoder.decode(&event, |_| true);
        }
        data = rest;
    }
}

// The decoder catches the driver's panics, as it does in a run. One that gets past it still aborts.
libfuzzer_sys::fuzz_target!(init: std::panic::set_hook(Box::new(|_| {})), |data: &[u8]| decode(data));
