//! The keys that sweep over file and record sizes.

use crate::units::{Bytes, GIB, MIB};
use crate::yaml::{Fault, Parsed, Placed, Result, Scalar};
use std::fmt;
use std::str::FromStr;

const MAX_SIZES: usize = 64;

/// One size, a range that doubles, or a list of those. None is above `MAX` bytes.
pub type Sizes<const MAX: u64> = Placed<Vec<Parsed<SizeRange<MAX>>>>;
pub type FileSizes = Sizes<{ 1024 * GIB }>;
pub type RecordSizes = Sizes<{ 64 * MIB }>;

/// A file size and a record size.
pub type SizeAndRecord = (Bytes, Bytes);

pub struct SizeRange<const MAX: u64> {
    from: u64,
    to: u64,
}

impl<const MAX: u64> SizeRange<MAX> {
    fn sizes(&self) -> impl Iterator<Item = u64> {
        std::iter::successors(Some(self.from), |size| size.checked_mul(2)).take_while(|size| *size <= self.to)
    }
}

impl<const MAX: u64> FromStr for SizeRange<MAX> {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (from, to) = text.split_once("..").unwrap_or((text, text));
        let range = Self { from: from.parse::<Bytes>()?.0, to: to.parse::<Bytes>()?.0 };
        if range.from == 0 || range.to > MAX {
            return Err(format!("give sizes from 1B to {}", Bytes(MAX)));
        }
        if range.sizes().last() != Some(range.to) {
            let fix =
                "a range doubles from its start and must land on its end, as 64K..4M does; or give a list";
            return Err(fix.into());
        }
        Ok(range)
    }
}

impl<const MAX: u64> fmt::Display for SizeRange<MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (from, to) = (Bytes(self.from), Bytes(self.to));
        if from == to { from.fmt(f) } else { write!(f, "{from}..{to}") }
    }
}

impl<const MAX: u64> Scalar for SizeRange<MAX> {
    const PATTERN: &str =
        r"^\s*[0-9.]+\s*([KMGTkmgt][Ii]?)?[Bb]?\s*(\.\.\s*[0-9.]+\s*([KMGTkmgt][Ii]?)?[Bb]?\s*)?$";
}

/// Makes a default.
pub fn range<const MAX: u64>(from: u64, to: u64) -> Sizes<MAX> {
    vec![Parsed(SizeRange { from, to })].into()
}

/// Makes a default.
pub fn single<const MAX: u64>(size: u64) -> Sizes<MAX> {
    range(size, size)
}

/// Each size once, in rising order.
fn listed<const MAX: u64>(typed: &Sizes<MAX>) -> Result<Vec<Bytes>> {
    let mut sizes: Vec<Bytes> = typed.iter().flat_map(|Parsed(range)| range.sizes()).map(Bytes).collect();
    sizes.sort_unstable();
    sizes.dedup();
    if !(1..=MAX_SIZES).contains(&sizes.len()) {
        return Err(typed.unusable(format!("give from 1 to {MAX_SIZES} sizes")));
    }
    Ok(sizes)
}

/// What a workload asks of the records in a file.
pub struct RecordRules {
    pub must_be_whole: bool,
    pub most: u64,
}

impl RecordRules {
    /// Each file size with each record size that fits in it.
    pub fn points(&self, sizes: &FileSizes, records: &RecordSizes) -> Result<Vec<SizeAndRecord>> {
        let records = listed(records)?;
        sizes.then(|_| {
            let mut points = Vec::new();
            for size in listed(sizes)? {
                if size < records[0] {
                    let what = format!("a file of {size} is smaller than a record of {}", records[0]);
                    return Err(Fault::new(what, "use a smaller `record`"));
                }
                // As in iozone's own sweep, records larger than the file are left out.
                for &record in records.iter().filter(|record| **record <= size) {
                    self.check(size, record)?;
                    points.push((size, record));
                }
            }
            Ok(points)
        })
    }

    fn check(&self, size: Bytes, record: Bytes) -> Result<()> {
        if self.must_be_whole && !size.0.is_multiple_of(record.0) {
            let what = format!("{size} is not a whole number of {record} records");
            return Err(Fault::new(what, "change `sizes` or `record`"));
        }
        if size.0 / record.0 > self.most {
            let what = format!("{size} is over {} records of {record}", self.most);
            return Err(Fault::new(what, "use a larger `record`"));
        }
        Ok(())
    }
}

pub fn largest_file(points: &[SizeAndRecord]) -> u64 {
    points.iter().map(|(size, _)| size.0).max().unwrap_or(0)
}
