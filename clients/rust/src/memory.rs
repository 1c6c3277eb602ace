//! The memory of one payload.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

/// opdiff's offsets are multiples of this, so every operand is aligned for any vector load.
const ALIGNMENT: usize = 256;
/// On each side of a payload lies as much again, within these limits, so that a long overrun spares the heap.
const SLACK: Range<usize> = 1 << 16..1 << 22;
/// A signalling NaN in f32 and a NaN in f16 and bf16: a stray read shows in the output, and even `+= 0.0` changes it.
static FILL: [u8; 4096] = {
    let mut fill = [0xff; 4096];
    let mut index = 0;
    while index < fill.len() {
        fill[index] = 0xa5;
        index += 2;
    }
    fill
};

pub type Packed = Arc<dyn Any + Send + Sync>;

pub struct Memory {
    bytes: Vec<u8>,
    payload: Range<usize>,
    slack: usize,
    /// What `pack` made of it, for each kernel and layout.
    pub packed: Vec<(String, Packed)>,
}

/// The places of the bytes that are no longer the fill.
fn damage(slack: &[u8]) -> Vec<usize> {
    let changed = slack.chunks(FILL.len()).enumerate().filter(|(_, chunk)| *chunk != FILL);
    let places = changed.flat_map(|(index, _)| index * FILL.len()..(index + 1) * FILL.len());
    places.filter(|place| slack[*place] != FILL[place % FILL.len()]).collect()
}

impl Memory {
    pub fn new(length: usize) -> Memory {
        let slack = length.clamp(SLACK.start, SLACK.end).next_power_of_two();
        let bytes = vec![0; ALIGNMENT + slack + length + slack];
        let start = ALIGNMENT - bytes.as_ptr() as usize % ALIGNMENT + slack;
        Memory { bytes, payload: start..start + length, slack, packed: Vec::new() }
    }

    pub fn load(&mut self, payload: &[u8]) {
        self.bytes[self.payload.clone()].copy_from_slice(payload);
        for slack in self.slacks() {
            self.bytes[slack].chunks_mut(FILL.len()).for_each(|chunk| chunk.copy_from_slice(&FILL));
        }
        self.packed.clear();
    }

    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.payload.clone()]
    }

    /// The payload's first byte. The pointer may reach the slack too.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_add(self.payload.start)
    }

    /// The farthest byte of the slack that was written, counted from the payload's first.
    pub fn stray_store(&self) -> Option<isize> {
        let [before, after] = self.slacks().map(|slack| damage(&self.bytes[slack]));
        let past_the_end = after.last().map(|place| (self.payload.len() + place) as isize);
        past_the_end.or_else(|| before.first().map(|place| *place as isize - self.slack as isize))
    }

    fn slacks(&self) -> [Range<usize>; 2] {
        let Range { start, end } = self.payload;
        [start - self.slack..start, end..end + self.slack]
    }
}
