//! Decompresses Snappy with AVX2, which is otherwise up to half of a diff's time.
//!
//! A stream is a run of short elements, each of which copies bytes from the input or from earlier
//! output. Where one starts depends on the one before, and waiting for that is what slows the usual
//! decoders. So for a window of input, this one first works out what an element would mean at every
//! byte, 32 at a time, and where the second next would start. It then follows that table.

use std::arch::x86_64::*;

/// The bytes of input that one table covers.
const WINDOW: usize = 1024;

/// An element is *simple* if it copies fewer bytes than this, and none that it writes itself. It is
/// then carried out by copying exactly this many.
const WIDTH: usize = 32;

/// Two simple elements that start within a window lie, with all that they read, within this.
const REACH: usize = WINDOW + 3 * WIDTH;

/// The most that a window's simple elements write. Each takes two bytes of input or more.
const SLACK: usize = (WINDOW / 2 + 3) * WIDTH;

/// What an element would mean if it started at each byte of a window.
#[repr(align(32))]
struct Table {
    lengths: [u8; REACH],
    /// How far back it copies from, or zero if it copies from the input.
    offsets: [u16; REACH],
    /// Its own size in the input, or zero unless it is simple.
    sizes: [u8; REACH],
    /// The size of it and the next together, or zero unless both are simple and it is in the window.
    pair_sizes: [u8; REACH],
}

/// Appends a stream's content to some bytes. Returns `None` if it is damaged, or states more than `most`.
pub type Decompress = fn(stream: &[u8], most: usize, output: &mut Vec<u8>) -> Option<()>;

/// The decoder, if this processor can run it.
pub fn decoder() -> Option<Decompress> {
    // SAFETY: the processor has what the function is compiled for.
    is_x86_feature_detected!("avx2")
        .then_some(|stream, most, output| unsafe { decompress(stream, most, output) })
}

#[target_feature(enable = "avx2")]
fn decompress(stream: &[u8], most: usize, output: &mut Vec<u8>) -> Option<()> {
    /// No element gives more than 64 bytes for 3.
    const GREATEST_RATIO: usize = 22;
    // The stream starts with its content's length, seven bits to a byte and the lowest first.
    let last_digit = stream.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    let (digits, mut elements) = stream.split_at(last_digit + 1);
    let length = digits.iter().rfold(0, |length, byte| length << 7 | usize::from(byte & 0x7F));
    if length > most.min(GREATEST_RATIO * elements.len()) {
        return None;
    }
    let mut table = Table {
        lengths: [0; REACH],
        offsets: [0; REACH],
        sizes: [0; REACH],
        pair_sizes: [0; REACH],
    };
    let (start, end) = (output.len(), output.len().checked_add(length)?);
    output.try_reserve_exact(length.checked_add(SLACK)?).ok()?;
    while let Some(window) = elements.first_chunk::<{ REACH + WIDTH }>() {
        table.fill(window);
        let mut at = 0;
        while at < WINDOW && output.len() <= end {
            // SAFETY: the table was filled from this window, and the output has `SLACK` past `end`.
            at = unsafe {
                match output.len() - start > usize::from(u16::MAX) {
                    true => table.follow::<false>(window, at, output, start),
                    false => table.follow::<true>(window, at, output, start),
                }
            };
            if at < WINDOW {
                at += any_element(&elements[at..], output, start, end)?;
            }
        }
        elements = elements.get(at..).filter(|_| output.len() <= end)?;
    }
    while !elements.is_empty() {
        elements = &elements[any_element(elements, output, start, end)?..];
    }
    (output.len() == end).then_some(())
}

/// Carries out the first element, with every check, and returns its size.
#[inline]
fn any_element(input: &[u8], output: &mut Vec<u8>, start: usize, end: usize) -> Option<usize> {
    let (tag, room) = (usize::from(*input.first()?), end.checked_sub(output.len())?);
    let number = |bytes: usize| {
        Some(input.get(1..=bytes)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let (size, mut length, offset) = match tag & 3 {
        0 => {
            let extra = (tag >> 2).saturating_sub(59);
            let length = if extra == 0 { tag >> 2 } else { number(extra)? } + 1;
            let literal = input.get(1 + extra..)?.get(..length).filter(|_| length <= room)?;
            output.extend_from_slice(literal);
            return Some(1 + extra + length);
        }
        1 => (2, 4 + (tag >> 2 & 7), (tag >> 5) << 8 | number(1)?),
        2 => (3, 1 + (tag >> 2), number(2)?),
        _ => (5, 1 + (tag >> 2), number(4)?),
    };
    let from = output.len().checked_sub(offset).filter(|&from| from >= start)?;
    if offset == 0 || length > room {
        return None;
    }
    // A copy that overlaps itself repeats a pattern, so each round can take twice as much.
    while length > 0 {
        let some = length.min(output.len() - from);
        output.extend_from_within(from..from + some);
        length -= some;
    }
    Some(size)
}

impl Table {
    #[target_feature(enable = "avx2")]
    fn fill(&mut self, window: &[u8; REACH + WIDTH]) {
        let all = |byte: u8| _mm256_set1_epi8(byte as i8);
        let (and, or, add) = (
            |a, b| _mm256_and_si256(a, b),
            |a, b| _mm256_or_si256(a, b),
            |a, b| _mm256_add_epi8(a, b),
        );
        let is_at_least = |a, b| _mm256_cmpeq_epi8(_mm256_max_epu8(a, b), a);
        for at in (0..WINDOW + 2 * WIDTH).step_by(WIDTH) {
            let [tag, low, high] = [0, 1, 2].map(|byte| load(&window[at + byte..]));
            let (kind, upper) = (and(tag, all(3)), and(_mm256_srli_epi16::<2>(tag), all(63)));
            let [is_literal, is_near, is_far] =
                [0, 1, 2].map(|own| _mm256_cmpeq_epi8(kind, all(own)));
            let length =
                _mm256_blendv_epi8(add(upper, all(1)), add(and(upper, all(7)), all(4)), is_near);
            let low = _mm256_andnot_si256(is_literal, low);
            let high =
                or(and(is_far, high), and(is_near, and(_mm256_srli_epi16::<5>(tag), all(7))));
            let lies_behind = or(is_at_least(high, all(1)), is_at_least(low, length));
            let is_simple = and(
                _mm256_cmpgt_epi8(all(WIDTH as u8), length),
                or(is_literal, and(or(is_near, is_far), lies_behind)),
            );
            let size = add(or(and(is_literal, length), kind), all(1));
            store(&mut self.lengths[at..], length);
            store(&mut self.sizes[at..], and(size, is_simple));
            // Unpacking works within each half of a vector.
            let [low, high] =
                [low, high].map(|bytes| _mm256_permute4x64_epi64::<0b11_01_10_00>(bytes));
            store(&mut self.offsets[at..], _mm256_unpacklo_epi8(low, high));
            store(&mut self.offsets[at + WIDTH / 2..], _mm256_unpackhi_epi8(low, high));
        }
        let places = load(&std::array::from_fn::<u8, WIDTH, _>(|at| at as u8 % 16));
        for at in (0..WINDOW).step_by(WIDTH) {
            let size = load(&self.sizes[at..]);
            let next = add(places, size);
            // A shuffle picks among 16 bytes, and gives zero where the top bit of its index is set.
            let next_size = [0, 16, 32].into_iter().fold(all(0), |found, skip: u8| {
                let index = _mm256_adds_epu8(_mm256_sub_epi8(next, all(skip)), all(0x70));
                or(found, _mm256_shuffle_epi8(load(&self.sizes[at + usize::from(skip)..]), index))
            });
            let is_special = _mm256_cmpeq_epi8(next_size, all(0));
            store(
                &mut self.pair_sizes[at..],
                _mm256_andnot_si256(is_special, add(size, next_size)),
            );
        }
    }

    /// Carries out simple elements from `at` on. Returns the place of the first that it left.
    ///
    /// # Safety
    ///
    /// The table must have been filled from `window`, `at` must lie in it, and `output` must have
    /// `SLACK` to spare. Unless it is `CHECKED`, `output` must hold 2^16 bytes past `start`.
    #[target_feature(enable = "avx2")]
    unsafe fn follow<const CHECKED: bool>(
        &self,
        window: &[u8; REACH + WIDTH],
        mut at: usize,
        output: &mut Vec<u8>,
        start: usize,
    ) -> usize {
        // SAFETY: a pair starts within the window and is at most 2 * WIDTH long, so every place is
        // below `REACH`, and a literal's WIDTH bytes lie in `window`. A copy starts at or after
        // `start`, and its first `length` bytes have been written, since it does not overlap itself.
        // Whatever is copied beyond those is never read as data, and lies within `SLACK`.
        unsafe {
            let base = output.as_mut_ptr();
            let (first, mut next) = (base.add(start), base.add(output.len()));
            let mut carry_out = |at: usize| {
                let offset = usize::from(*self.offsets.get_unchecked(at));
                if CHECKED && offset > next.offset_from_unsigned(first) {
                    return false;
                }
                let (literal, earlier) =
                    (window.as_ptr().add(at + 1), next.sub(offset).cast_const());
                std::hint::select_unpredictable(offset == 0, literal, earlier).copy_to(next, WIDTH);
                next = next.add(usize::from(*self.lengths.get_unchecked(at)));
                true
            };
            while let pair_size @ 1.. = *self.pair_sizes.get_unchecked(at)
                && carry_out(at)
            {
                let second = at + usize::from(*self.sizes.get_unchecked(at));
                if !carry_out(second) {
                    output.set_len(next.offset_from_unsigned(base));
                    return second;
                }
                at += usize::from(pair_size);
            }
            if at < WINDOW && self.sizes[at] > 0 && carry_out(at) {
                at += usize::from(self.sizes[at]);
            }
            output.set_len(next.offset_from_unsigned(base));
        }
        at
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn load(bytes: &[u8]) -> __m256i {
    bytemuck::pod_read_unaligned(&bytes[..WIDTH])
}

#[target_feature(enable = "avx2")]
#[inline]
fn store<T: bytemuck::Pod>(items: &mut [T], vector: __m256i) {
    bytemuck::cast_slice_mut(items)[..WIDTH].copy_from_slice(bytemuck::bytes_of(&vector));
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// Literals, near and far repeats, and runs, each short or long.
    fn content(random: &mut StdRng) -> Vec<u8> {
        let (mut content, longest) = (vec![7], *[4, 12, 40, 300].choose(random).unwrap());
        let length = *[0, 50, 3_000, 200_000].choose(random).unwrap();
        while content.len() < length {
            let reach = content.len().min(*[3, 40, 2_000, 70_000].choose(random).unwrap());
            let (back, is_literal) = (random.random_range(1..=reach), random.random_bool(0.4));
            for _ in 0..random.random_range(1..longest) {
                content.push(if is_literal {
                    random.random()
                } else {
                    content[content.len() - back]
                });
            }
        }
        content[1..].to_vec()
    }

    #[test]
    fn it_agrees_with_the_snap_crate_on_sound_and_on_damaged_streams() {
        let Some(decompress) = decoder() else { return };
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..80 {
            let mut stream = snap::raw::Encoder::new().compress_vec(&content(&mut random)).unwrap();
            for damage in 0..6 {
                let mut output = b"levels".to_vec();
                let found = decompress(&stream, 1 << 20, &mut output).map(|()| output.split_off(6));
                let expected = snap::raw::Decoder::new().decompress_vec(&stream).ok();
                assert!(found == expected && (damage > 0 || found.is_some()));
                let at = random.random_range(0..stream.len());
                stream[at] = random.random();
            }
        }
    }
}
