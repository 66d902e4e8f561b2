//! The CPU that emulated guests get. The plain model is the fastest to emulate, and is the same on every host. But the
//! agent has the C library of the host that built it, and that of RHEL and its kin needs a later one.

use object::{Object, ObjectSection};

/// A level of the x86-64 psABI.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CpuLevel {
    #[default]
    Baseline,
    V2,
    V3,
}

impl CpuLevel {
    /// What a program says that it needs, in the property `GNU_PROPERTY_X86_ISA_1_NEEDED`.
    pub fn needed_by(program: &[u8]) -> Self {
        const PROPERTY: [u8; 8] = [2, 0x80, 0, 0xc0, 4, 0, 0, 0];
        let elf = object::File::parse(program).ok();
        let notes =
            elf.and_then(|elf| elf.section_by_name(".note.gnu.property")?.data().ok()).unwrap_or_default();
        let bits =
            notes.windows(PROPERTY.len() + 1).find_map(|bytes| Some(bytes.strip_prefix(&PROPERTY)?[0]));
        match bits.unwrap_or(0) {
            0..2 => Self::Baseline,
            2..4 => Self::V2,
            4.. => Self::V3,
        }
    }

    /// For QEMU's `-cpu`. Its emulator has those of v3 from version 7.2, and Linux hangs there on xsave without xsaveopt.
    pub fn model(self) -> &'static str {
        match self {
            Self::Baseline => "qemu64",
            Self::V2 => "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt",
            Self::V3 => {
                "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+bmi1,+bmi2,+f16c,+fma,+abm,+movbe,+xsave,+xsaveopt"
            }
        }
    }

    pub fn of_model(model: &str) -> Self {
        [Self::V2, Self::V3].into_iter().find(|level| level.model() == model).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn level_is_read_from_the_note_that_the_linker_leaves() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("main.c"), "void _start(void) {}").unwrap();
        for (name, level) in [("baseline", CpuLevel::Baseline), ("v2", CpuLevel::V2), ("v3", CpuLevel::V3)] {
            let flags = ["-static", "-nostdlib", "main.c", &format!("-Wl,-z,x86-64-{name}")];
            assert!(
                std::process::Command::new("cc").args(flags).current_dir(&folder).status().unwrap().success()
            );
            assert_eq!(CpuLevel::needed_by(&std::fs::read(folder.path().join("a.out")).unwrap()), level);
            assert_eq!(CpuLevel::of_model(level.model()), level);
        }
    }
}
