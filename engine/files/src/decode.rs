//! From a file's bytes to its UTF-8 text. Each step writes a temporary file, which threads can
//! then read in parallel, and more than once.

use std::io::{self, BufRead, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use tabdelta_core::{Options, Place, ReadError};

use crate::input::Input;

pub(crate) const NOT_UTF8: &str =
    "the text is not UTF-8; name its encoding with --encoding, such as --encoding windows-1252";

/// The content of a gzip or Zstandard file, or `None` for any other.
pub(crate) fn unpacked(input: &Input, options: &Options) -> Result<Option<Input>, ReadError> {
    let mut content: Box<dyn Read> = match input.read(0, input.len().min(4) as usize)?[..] {
        [0x1F, 0x8B, ..] => Box::new(MultiGzDecoder::new(input.buffered())),
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => {
            Box::new(zstd::Decoder::with_buffer(input.buffered())?)
        }
        _ => return Ok(None),
    };
    let explain = |cause: io::Error| match cause.kind() {
        io::ErrorKind::StorageFull => cause.to_string(),
        _ => format!("it can't be decompressed, so it is cut short or damaged ({cause})"),
    };
    input
        .converted(options, |out| Ok(io::copy(&mut content, out).map(drop).map_err(explain)?))
        .map(Some)
}

/// The file as UTF-8. A byte order mark overrides `label`. UTF-8 itself is left for its reader to check.
pub(crate) fn decoded(
    input: Input,
    label: Option<&str>,
    options: &Options,
) -> Result<Input, ReadError> {
    let marked =
        Encoding::for_bom(&input.read(0, input.len().min(3) as usize)?).map(|(marked, _)| marked);
    let named =
        label.map_or(Some(UTF_8), |label| Encoding::for_label_no_replacement(label.as_bytes()));
    let Some(encoding) = marked.or(named) else {
        return from_oem(&input, label.unwrap_or_default(), options);
    };
    if encoding == UTF_8 {
        return Ok(input);
    }
    let (mut decoder, mut reader, mut is_sound) = (encoding.new_decoder(), input.buffered(), true);
    let text = input.converted(options, |out| {
        let mut text = vec![0; 1 << 16];
        loop {
            let bytes = reader.fill_buf()?;
            let is_last = bytes.is_empty();
            let (outcome, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            reader.consume(read);
            out.write_all(&text[..written])?;
            is_sound = !matches!(outcome, DecoderResult::Malformed(..));
            if is_last || !is_sound {
                return Ok(());
            }
        }
    })?;
    if is_sound { Ok(text) } else { Err(misfit(&text, encoding.name())) }
}

/// From one of the code pages of DOS and of Windows' console, which browsers don't know.
fn from_oem(input: &Input, label: &str, options: &Options) -> Result<Input, ReadError> {
    let number = label.trim_start_matches(|letter: char| !letter.is_ascii_digit()).parse::<u16>();
    let page = number.ok().and_then(|number| DECODING_TABLE_CP_MAP.get(&number)).ok_or(format!(
        "{label:?} is no known encoding; give --encoding a name such as windows-1252, utf-16le, shift_jis or cp850"
    ))?;
    let mut is_sound = true;
    let text = input.converted(options, |out| {
        for byte in input.buffered().bytes() {
            match page.decode_char_checked(byte?) {
                Some(letter) => out.write_all(letter.encode_utf8(&mut [0; 4]).as_bytes())?,
                None => {
                    is_sound = false;
                    break;
                }
            }
        }
        Ok(())
    })?;
    if is_sound { Ok(text) } else { Err(misfit(&text, label)) }
}

/// `text` is all that could be decoded.
fn misfit(text: &Input, encoding: &str) -> ReadError {
    let cause =
        format!("the bytes here are not {encoding}; name the file's encoding with --encoding");
    ReadError::at(text.line_at(text.len()).unwrap_or(Place::Line(1)), cause)
}
