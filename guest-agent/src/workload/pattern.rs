//! What files hold: random bytes that follow from seed, pass and offset, and are cheap to produce.
//!
//! Each page starts with a stamp, a word that belongs to that page of that pass alone. The rest
//! comes from a pool of random pages, so timed code only writes or compares one word a page.

use super::buffer::{Buffer, PAGE};
use anyhow::{Context, Result};
use kmatrix_protocol::{Content, DataFile};
use std::fs::File;
use std::io::Read;

/// Just over 1 MiB: more than the window of any file system's or link's compression.
const POOL_PAGES: u64 = 257;
const POOL: usize = 257 * PAGE;
const STAMP: usize = 8;

#[derive(Default)]
pub struct Pattern {
    /// The pool, repeated far enough that any record is one slice of it.
    pool: Buffer,
}

/// SplitMix64's finaliser.
pub fn mix(mut value: u64) -> u64 {
    value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

fn key(content: &Content, offset: u64) -> u64 {
    let is_newer = next_newer(content, offset).is_some_and(|range| range.start <= offset);
    mix(mix(content.seed).wrapping_add(if is_newer { content.newer_pass } else { content.pass }))
}

/// The first newer range that ends after `offset`.
fn next_newer(content: &Content, offset: u64) -> Option<&std::ops::Range<u64>> {
    content.newer.get(content.newer.partition_point(|range| range.end <= offset))
}

/// Where the stretch of one kind of bytes that holds `offset` ends, and its bytes if it is a record's marker.
fn stretch(content: &Content, offset: u64) -> (u64, Option<[u8; 4]>) {
    let Some(length) = content.framed else {
        let end = next_newer(content, offset)
            .map_or(u64::MAX, |range| if range.start <= offset { range.end } else { range.start });
        return (end, None);
    };
    let within = offset % (u64::from(length) + 8);
    match within.checked_sub(4).filter(|data| *data < length.into()) {
        Some(data) => (offset - data + u64::from(length), None),
        None => (offset + 4, Some(length.to_le_bytes())),
    }
}

fn stamp(key: u64, page: u64) -> [u8; STAMP] {
    mix(key.wrapping_add(page)).to_le_bytes()
}

/// The page that holds `offset`, and the place within it.
fn locate(offset: u64) -> (u64, usize) {
    (offset / PAGE as u64, usize::try_from(offset % PAGE as u64).unwrap_or_default())
}

impl Pattern {
    /// Makes room for records of this length, so that [`Self::record`] allocates nothing.
    pub fn reserve(&mut self, length: usize) {
        let needed = POOL + length.next_multiple_of(PAGE) + PAGE;
        if self.pool.len() < needed {
            self.pool = Buffer::new(needed);
            fastrand::Rng::with_seed(POOL_PAGES).fill(&mut self.pool[..POOL]);
            for start in (POOL..needed).step_by(POOL) {
                self.pool.copy_within(..POOL.min(needed - start), start);
            }
        }
    }

    /// The bytes at `offset`. They must lie within one pass's stretch.
    pub fn record(&mut self, content: &Content, offset: u64, length: usize) -> &[u8] {
        self.reserve(length);
        let key = key(content, offset);
        let (first_page, within) = locate(offset);
        let pool_page = usize::try_from((key % POOL_PAGES + first_page) % POOL_PAGES).unwrap_or_default();
        let pages = &mut self.pool[pool_page * PAGE..][..(within + length).next_multiple_of(PAGE)];
        for (page, number) in pages.chunks_exact_mut(PAGE).zip(first_page..) {
            page[..STAMP].copy_from_slice(&stamp(key, number));
        }
        &pages[within..][..length]
    }

    /// Compares every byte of a file, and says where the first wrong one is.
    pub fn verify(&mut self, expected: &DataFile) -> Result<Option<String>> {
        const CHUNK: u64 = 256 << 10;
        let DataFile { path, size, content } = expected;
        let mut file = File::open(path).with_context(|| format!("cannot open {path} to check it"))?;
        let found = file.metadata()?.len();
        if found != *size {
            return Ok(Some(format!("{path} has {found} bytes and should have {size}")));
        }
        let mut buffer = vec![0; usize::try_from(CHUNK.min(*size))?];
        let mut offset = 0;
        while offset < *size {
            let (end, marker) = stretch(content, offset);
            let length = CHUNK.min(end.min(*size) - offset);
            let chunk = &mut buffer[..usize::try_from(length)?];
            file.read_exact(chunk).with_context(|| format!("cannot read {path} to check it"))?;
            let right = match &marker {
                Some(marker) => marker,
                None => self.record(content, offset, chunk.len()),
            };
            if chunk != right {
                let within = chunk.iter().zip(right).take_while(|(found, right)| found == right).count();
                return Ok(Some(wrong_at(path, offset + within as u64)));
            }
            offset += length;
            crate::counters::step();
        }
        Ok(None)
    }
}

/// The check inside the timing: the offset of the first wrong stamp among those wholly in `data`.
pub fn first_wrong_stamp(content: &Content, offset: u64, data: &[u8]) -> Option<u64> {
    let key = key(content, offset);
    let (page, within) = locate(offset);
    let (first_page, skip) = if within == 0 { (page, 0) } else { (page + 1, PAGE - within) };
    let mut pages = data.get(skip..)?.chunks(PAGE).zip(first_page..);
    let wrong =
        pages.find(|(page, number)| page.first_chunk().is_some_and(|word| *word != stamp(key, *number)));
    wrong.map(|(_, number)| number * PAGE as u64)
}

pub fn wrong_at(path: &str, offset: u64) -> String {
    format!("{path} differs at byte {offset} from what was written")
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    const CONTENT: Content = Content { seed: 7, pass: 1, newer: Vec::new(), newer_pass: 0, framed: None };

    fn verdict_on(bytes: &[u8], size: u64, content: Content) -> Option<String> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        let path = file.path().to_str().unwrap().to_owned();
        Pattern::default().verify(&DataFile { path, size, content }).unwrap()
    }

    #[test]
    fn content_does_not_depend_on_the_record_size() {
        let whole = Pattern::default().record(&CONTENT, 0, 3 << 20).to_vec();
        let mut pattern = Pattern::default();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (offset, length) = (random.usize(..2 << 20), random.usize(1..20_000));
            let record = pattern.record(&CONTENT, offset as u64, length);
            assert!(record == &whole[offset..][..length], "{length} bytes at {offset}");
            assert_eq!(first_wrong_stamp(&CONTENT, offset as u64, record), None);
        }
    }

    #[test]
    fn content_does_not_compress() {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        gzip.write_all(Pattern::default().record(&CONTENT, 0, 2 << 20)).unwrap();
        assert!(gzip.finish().unwrap().len() >= 2 << 20);
    }

    #[test]
    fn page_left_from_an_earlier_pass_is_caught_by_both_checks() {
        let later = Content::whole(7, 2);
        let mut bytes = Pattern::default().record(&later, 0, 8 * PAGE).to_vec();
        bytes[3 * PAGE..4 * PAGE].copy_from_slice(Pattern::default().record(&CONTENT, 3 * 4096, PAGE));
        assert_eq!(first_wrong_stamp(&later, 0, &bytes), Some(3 * 4096));
        assert!(verdict_on(&bytes, 8 * 4096, later).unwrap().contains("byte 12288 "));
    }

    #[test]
    fn flipped_bit_between_stamps_is_caught_by_the_full_check() {
        let mut bytes = Pattern::default().record(&CONTENT, 0, 300_000).to_vec();
        assert_eq!(verdict_on(&bytes, 300_000, CONTENT), None);
        bytes[299_999] ^= 1;
        assert!(verdict_on(&bytes, 300_000, CONTENT).unwrap().contains("byte 299999 "));
    }

    #[test]
    fn partly_rewritten_file_is_checked_stretch_by_stretch() {
        let mut bytes = Pattern::default().record(&CONTENT, 0, 30_000).to_vec();
        let content = Content { newer: vec![100..200, 9000..20_000], newer_pass: 2, ..CONTENT };
        for (start, end) in [(100, 200), (9000, 20_000)] {
            assert!(verdict_on(&bytes, 30_000, content.clone()).unwrap().contains(&format!("byte {start} ")));
            bytes[start..end].copy_from_slice(Pattern::default().record(
                &Content::whole(7, 2),
                start as u64,
                end - start,
            ));
        }
        assert_eq!(verdict_on(&bytes, 30_000, content), None);
    }

    #[test]
    fn short_file_is_wrong() {
        assert!(verdict_on(b"", 4096, CONTENT).unwrap().contains("has 0 bytes"));
    }
}
