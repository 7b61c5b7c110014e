//! Where some of a chunk's rows start, so that a later pass can read a few rows and not the chunk.

use std::io;

use crate::input::Input;

/// With fewer rows between landmarks, reads would cost more than the bytes that they spare.
const FEWEST_ROWS: usize = 8;

#[derive(Default)]
pub(super) struct Landmarks {
    /// The offset in the file that `starts` count from.
    base: u64,
    /// The start of every `step`th row, and last the end of the chunk's last record.
    starts: Box<[u32]>,
    step: usize,
}

impl Landmarks {
    /// Keeps at most `most` of the rows' starts.
    pub fn new(
        base: u64,
        starts: impl ExactSizeIterator<Item = u32>,
        end: u32,
        most: usize,
    ) -> Self {
        let step = starts.len().div_ceil(most.max(1)).max(FEWEST_ROWS);
        Landmarks { base, starts: starts.step_by(step).chain([end]).collect(), step }
    }

    /// Whether these rows are few enough to be read on their own.
    pub fn pay_for(&self, wanted: &[u32]) -> bool {
        wanted.len() * 3 < self.starts.len()
    }

    /// The records around the wanted rows, end to end, and the number of each wanted row among them.
    pub fn gather(&self, input: &Input, wanted: &[u32]) -> io::Result<(Vec<u8>, Vec<u32>)> {
        let (mut text, mut numbers, step) = (Vec::new(), Vec::new(), self.step as u32);
        for (rows, stretch) in wanted.chunk_by(|a, b| a / step == b / step).zip(0..) {
            let landmark = (rows[0] / step) as usize;
            let [start, end] = [landmark, landmark + 1]
                .map(|at| (self.base + u64::from(self.starts[at])).min(input.len()));
            text.extend(input.read(start, (end - start) as usize)?);
            numbers.extend(rows.iter().map(|row| stretch * step + row % step));
        }
        Ok((text, numbers))
    }
}
