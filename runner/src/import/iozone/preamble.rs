//! What iozone says of a run before its results: the command, the unit and the sizes.

use super::suite::letters;
use kmatrix_core::metric::{Metrics, work};
use kmatrix_core::units::{Bytes, KIB};

/// The flags that take a value.
const WITH_VALUES: &str = "JjkVrtsfFdluUSLH+PibXYgnyq";

/// How its own lines start.
const STARTS: [&str; 25] = [
    "Iozone:",
    "Version $",
    "Compiled for",
    "Build:",
    "Contributors:",
    "Run began",
    "Auto Mode",
    "Delay ",
    "Include ",
    "Record Size",
    "File size",
    "File stride",
    "Using ",
    "Command line used",
    "O_DIRECT feature",
    "SYNC Mode",
    "OPS Mode",
    "Microseconds/op",
    "Output is in",
    "Time Resolution",
    "Processor cache",
    "Throughput test with",
    "Each process writes",
    "Each thread writes",
    "No retest",
];

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum IozoneUnit {
    #[default]
    KibPerSecond,
    BytesPerSecond,
    /// `-O`
    OperationsPerSecond,
    /// `-N`
    Microseconds,
}

impl IozoneUnit {
    /// From such words as `kB/sec` or `operations per second`.
    pub fn named(words: &str) -> Option<Self> {
        match letters(words).as_str() {
            "kbsec" | "kbs" | "kbytessec" => Some(Self::KibPerSecond),
            "opssec" | "operationspersecond" => Some(Self::OperationsPerSecond),
            "microsecondsperoperation" | "microsecondsop" => Some(Self::Microseconds),
            _ => None,
        }
    }

    /// `None` where it takes a record size, and there is none.
    pub fn metrics(self, value: f64, record: Option<Bytes>) -> Option<Metrics> {
        let of_rate = |rate: f64| Some((rate * record?.0 as f64, Some(rate)));
        let (throughput, rate) = match self {
            Self::KibPerSecond => (value * KIB as f64, None),
            Self::BytesPerSecond => (value, None),
            Self::OperationsPerSecond => of_rate(value)?,
            Self::Microseconds => of_rate(1e6 / value)?,
        };
        let rate = rate.map(|rate| (work::RATE.metric(), rate));
        throughput
            .is_finite()
            .then(|| [(work::THROUGHPUT.metric(), throughput)].into_iter().chain(rate).collect())
    }
}

#[derive(Default)]
pub struct Preamble {
    /// `None` after a unit that is not known.
    unit: Option<Option<IozoneUnit>>,
    /// Whether the unit has been stated since the last result. The line that states it may come before the command.
    has_new_unit: bool,
    /// The numbers after `-i`.
    pub selectors: Vec<String>,
    /// Whether iozone itself printed the command, and no table has come since.
    pub has_own_command: bool,
    /// The file's and the record's.
    pub sizes: [Option<Bytes>; 2],
}

pub fn kib(count: u64) -> Option<Bytes> {
    count.checked_mul(KIB).map(Bytes)
}

/// The words after the program, where a line is a command as it was typed.
fn typed_command(text: &str) -> Option<&str> {
    text.find("iozone -").map(|at| &text[at + "iozone".len()..])
}

impl Preamble {
    pub fn unit(&mut self) -> Option<IozoneUnit> {
        self.has_new_unit = false;
        self.unit.unwrap_or(Some(IozoneUnit::default()))
    }

    /// Says whether the line is one of a preamble.
    pub fn read(&mut self, text: &str) -> bool {
        let numbers = || text.split_whitespace().filter_map(|word| word.parse().ok()).map(kib);
        if let Some(command) = text.strip_prefix("Command line used:").or(typed_command(text)) {
            self.read_command(command);
            self.has_own_command = text.starts_with("Command");
            return true;
        }
        if let Some((_, unit)) = text.split_once("Output is in") {
            (self.unit, self.has_new_unit) = (Some(IozoneUnit::named(unit)), true);
        } else if text.starts_with("Each ") && text.contains(" writes a ") {
            self.sizes = [numbers().next().flatten(), numbers().nth(1).flatten()];
        } else if text.starts_with("File size set to") {
            self.sizes[0] = numbers().next().flatten();
        } else if text.to_lowercase().starts_with("record size") {
            self.sizes[1] = numbers().next().flatten();
            return true;
        }
        STARTS.iter().any(|start| text.starts_with(start))
    }

    fn read_command(&mut self, command: &str) {
        self.selectors.clear();
        self.unit = self.unit.filter(|_| self.has_new_unit);
        let mut words = command.split_whitespace();
        while let Some(word) = words.next() {
            let Some(flags) = word.strip_prefix('-') else { continue };
            let (switches, rest) =
                flags.split_at(flags.find(|c| WITH_VALUES.contains(c)).unwrap_or(flags.len()));
            let units = [('O', IozoneUnit::OperationsPerSecond), ('N', IozoneUnit::Microseconds)];
            self.unit =
                units.iter().find(|(flag, _)| switches.contains(*flag)).map(|it| Some(it.1)).or(self.unit);
            let Some((flag, value)) = rest.split_at_checked(1) else { continue };
            let value = if value.is_empty() { words.next().unwrap_or_default() } else { value };
            let size = || value.parse().map_or_else(|_| value.parse().ok(), kib);
            match flag {
                "i" => self.selectors.push(value.to_owned()),
                "s" => self.sizes[0] = size(),
                "r" => self.sizes[1] = size(),
                _ => {}
            }
        }
    }
}
