//! Arrow IPC, as a file (Feather version 2) or as a saved stream.

use std::io::BufReader;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::{FileDecoder, StreamReader, read_footer_length};
use arrow_ipc::{Block, root_as_footer};
use arrow_schema::{ArrowError, SchemaRef};
use tabdelta_core::{
    BoxError, FileContent, Place, ReadError, Source, Split, Splits, Storage, StreamSource,
    pick_rows,
};

use crate::input::{Input, Reader};

/// A larger batch is decoded once and shared out among the threads.
const LARGEST_SPLIT_BYTES: i64 = 32 << 20;

const OTHER_BYTE_ORDER: &str = "it was written with another byte order";

pub(crate) struct IpcFileSource {
    input: Input,
    schema: SchemaRef,
    decoder: FileDecoder,
    blocks: Vec<Block>,
    reader_bytes: usize,
}

impl IpcFileSource {
    pub fn open(input: Input) -> Result<Self, ReadError> {
        let source = Self::read_footer(input)
            .map_err(|cause| format!("the Arrow file is cut short or damaged ({cause})"))?;
        source.input.budget.admit("a record batch", source.reader_bytes)?;
        Ok(source)
    }

    fn read_footer(input: Input) -> Result<Self, BoxError> {
        const TRAILER: usize = 10;
        let trailer_at = input.len().saturating_sub(TRAILER as u64);
        let length = read_footer_length(input.read(trailer_at, TRAILER)?[..].try_into()?)?;
        let bytes = input
            .read(trailer_at.checked_sub(length as u64).ok_or("its footer is too long")?, length)?;
        let footer = root_as_footer(&bytes).map_err(|_| "its footer can't be read")?;
        let schema = footer.schema().ok_or("it has no schema")?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(OTHER_BYTE_ORDER.into());
        }
        let schema = Arc::new(arrow_ipc::convert::try_fb_to_schema(schema)?);
        let mut decoder = FileDecoder::new(schema.clone(), footer.version());
        for block in footer.dictionaries().iter().flatten() {
            decoder.read_dictionary(block, &read_block(&input, block)?)?;
        }
        let blocks: Vec<Block> =
            footer.recordBatches().ok_or("it lists no batches")?.iter().copied().collect();
        let ends = blocks
            .iter()
            .chain(footer.dictionaries().into_iter().flatten())
            .map(|block| block.offset() + block_length(block));
        if let Some(end) = ends.max()
            && let [0xFF, 0xFF, 0xFF, 0xFF, next @ ..] = &input.read(end as u64, 8)?[..]
            && next != [0; 4]
        {
            return Err("it holds more batches than its footer lists".into());
        }
        let largest = blocks.iter().max_by_key(|block| block.bodyLength());
        let reader_bytes = largest.map_or(Ok(0), |block| {
            message_at(&input, block.offset() as u64).map(|(_, decoded)| decoded)
        })?;
        Ok(IpcFileSource { input, schema, decoder, blocks, reader_bytes })
    }

    fn decode(&self, block: &Block) -> Result<RecordBatch, ArrowError> {
        let batch = self.decoder.read_record_batch(block, &read_block(&self.input, block)?)?;
        batch.ok_or_else(|| ArrowError::IpcError("a batch is missing".into()))
    }
}

/// Where the next message starts, and the bytes that decoding this one takes.
fn message_at(input: &Input, offset: u64) -> Result<(u64, usize), BoxError> {
    let word = |at| Ok::<_, BoxError>(u32::from_le_bytes(input.read(at, 4)?[..].try_into()?));
    // Before version 0.15, a message had no marker in front of its length.
    let start = offset + if word(offset)? == u32::MAX { 8 } else { 4 };
    let header = input.read(start, word(start - 4)? as usize)?;
    let message = arrow_ipc::root_as_message(&header).map_err(|_| "a message can't be read")?;
    if message
        .header_as_schema()
        .is_some_and(|schema| !schema.endianness().equals_to_target_endianness())
    {
        return Err(OTHER_BYTE_ORDER.into());
    }
    let (body, length) = (start + header.len() as u64, u64::try_from(message.bodyLength())?);
    let compressed = message
        .header_as_record_batch()
        .filter(|batch| batch.compression().is_some())
        .and_then(|batch| batch.buffers());
    let mut decoded = length;
    for buffer in compressed.into_iter().flatten().filter(|buffer| buffer.length() >= 8) {
        let plain = i64::from_le_bytes(
            input.read(body.wrapping_add_signed(buffer.offset()), 8)?[..].try_into()?,
        );
        decoded = decoded.saturating_add(plain.max(0) as u64);
    }
    Ok((body.saturating_add(length), decoded as usize))
}

fn block_length(block: &Block) -> i64 {
    block.bodyLength().saturating_add(block.metaDataLength().into())
}

fn read_block(input: &Input, block: &Block) -> Result<Buffer, ArrowError> {
    Ok(input.read(block.offset() as u64, block_length(block) as usize)?.into())
}

impl Storage for IpcFileSource {
    fn file_content(&self, length: Option<u64>) -> Result<Option<FileContent>, ReadError> {
        self.input.content(length)
    }
}

impl Source for IpcFileSource {
    fn name(&self) -> &str {
        self.input.name()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        if self.blocks.iter().any(|block| block.bodyLength() > LARGEST_SPLIT_BYTES) {
            return Ok(StreamSource::split_batches(
                self.blocks.iter().map(|block| self.decode(block)),
                self.schema(),
                columns,
            ));
        }
        let columns: Arc<[usize]> = columns.into();
        Ok(Box::new(self.blocks.iter().enumerate().map(move |(at, block)| {
            let columns = columns.clone();
            Ok(Split::new(move |rows| {
                if rows.is_some_and(<[u32]>::is_empty) {
                    return Ok(Box::new(std::iter::empty()));
                }
                let batch = self.decode(block).and_then(|batch| batch.project(&columns));
                pick_rows(batch.map_err(|cause| ReadError::at(Place::Batch(at + 1), cause))?, rows)
            }))
        })))
    }

    fn reader_bytes(&self) -> usize {
        self.reader_bytes
    }

    fn storage(&self) -> &dyn Storage {
        self
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        self.input.confirm_unchanged()
    }
}

pub(crate) struct IpcStreamSource {
    input: Input,
    schema: SchemaRef,
    reader_bytes: usize,
}

impl IpcStreamSource {
    pub fn open(input: Input) -> Result<Self, ReadError> {
        const END_MARKER: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0];
        // Arrow's reader takes a stream that is cut between two batches for a whole one.
        if input.read(input.len().saturating_sub(8), 8).ok().is_none_or(|end| end != END_MARKER) {
            return Err("the Arrow stream has no end marker, so it is cut short".into());
        }
        let (mut offset, mut reader_bytes) = (0, 0);
        while offset < input.len() - 8 {
            let (next, decoded) = message_at(&input, offset).map_err(|cause| {
                format!("the Arrow stream is damaged or can't be read ({cause})")
            })?;
            (offset, reader_bytes) = (next, reader_bytes.max(decoded));
        }
        input.budget.admit("a record batch", reader_bytes)?;
        Ok(IpcStreamSource { reader_bytes, schema: stream_reader(&input)?.schema(), input })
    }
}

fn stream_reader(input: &Input) -> Result<StreamReader<BufReader<Reader>>, ArrowError> {
    StreamReader::try_new_buffered(input.reader_from(0), None)
}

impl Storage for IpcStreamSource {
    fn file_content(&self, length: Option<u64>) -> Result<Option<FileContent>, ReadError> {
        self.input.content(length)
    }
}

impl Source for IpcStreamSource {
    fn name(&self) -> &str {
        self.input.name()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let batches = stream_reader(&self.input)?;
        Ok(StreamSource::split_batches(batches, self.schema(), columns))
    }

    fn reader_bytes(&self) -> usize {
        self.reader_bytes
    }

    fn storage(&self) -> &dyn Storage {
        self
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        self.input.confirm_unchanged()
    }
}
