//! Page-aligned memory, as O_DIRECT wants it.

use std::ops::{Deref, DerefMut};

pub const PAGE: usize = 4096;

#[derive(Default)]
pub struct Buffer {
    memory: Vec<u8>,
    start: usize,
    length: usize,
}

impl Buffer {
    /// Every page is written here, so that none faults inside the timing.
    pub fn new(length: usize) -> Self {
        let memory = vec![1; length + PAGE];
        let start = memory.as_ptr().align_offset(PAGE);
        Self { memory, start, length }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..][..self.length]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.length]
    }
}
