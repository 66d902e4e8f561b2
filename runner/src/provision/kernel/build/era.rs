//! What an old kernel needs from today's tools. `docs/method.md` has the table.
//!
//! A flag that can change the code of the kernel proper is given to every version, or a bisection would blame the
//! commit at which it stops.

use super::patches::Patch;
use std::fmt;

/// A release such as 5.4, with all the commits whose Makefile names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelVersion(u32, u32);

impl KernelVersion {
    pub fn of_makefile(text: &str) -> Option<Self> {
        let number = |name: &str| {
            let value =
                |line: &str| line.strip_prefix(name)?.trim_start().strip_prefix('=')?.trim().parse().ok();
            text.lines().find_map(value)
        };
        Some(Self(number("VERSION")?, number("PATCHLEVEL")?))
    }

    /// The newest gcc that there was when it was released.
    pub fn gcc_of_its_day(self) -> u32 {
        const FIRST_KERNEL_AFTER: [(u32, KernelVersion); 8] = [
            (16, KernelVersion(7, 1)),
            (15, KernelVersion(6, 15)),
            (14, KernelVersion(6, 9)),
            (13, KernelVersion(6, 4)),
            (12, KernelVersion(5, 18)),
            (11, KernelVersion(5, 13)),
            (10, KernelVersion(5, 7)),
            (9, KernelVersion(5, 1)),
        ];
        FIRST_KERNEL_AFTER.iter().find(|(_, first)| self >= *first).map_or(8, |(gcc, _)| *gcc)
    }
}

impl fmt::Display for KernelVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// What a compiler does unless it is told otherwise.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct CompilerDefaults {
    /// Its major version, unless it is clang.
    pub gcc: Option<u32>,
    is_c23: bool,
    has_branch_protection: bool,
    /// Whether its assembler notes which instructions an object uses.
    notes_instructions: bool,
}

impl CompilerDefaults {
    /// From its predefined macros, and an object file that it made.
    pub fn of(macros: &str, object: &[u8]) -> Self {
        /// The start of the property `GNU_PROPERTY_X86_FEATURE_2_USED`.
        const USED_NOTE: [u8; 8] = [1, 0, 1, 0xc0, 4, 0, 0, 0];
        let number = |name: &str| -> Option<u32> {
            let value = |line: &str| {
                Some(line.strip_prefix("#define ")?.strip_prefix(name)?.strip_prefix(' ')?.to_owned())
            };
            macros.lines().find_map(value)?.trim_end_matches('L').parse().ok()
        };
        Self {
            gcc: number("__GNUC__").filter(|_| number("__clang__").is_none()),
            is_c23: number("__STDC_VERSION__").is_some_and(|date| date > 201_710),
            has_branch_protection: number("__CET__").is_some(),
            notes_instructions: object.windows(USED_NOTE.len()).any(|bytes| bytes == USED_NOTE),
        }
    }

    fn is_gcc_from(self, major: u32) -> bool {
        self.gcc.is_some_and(|own| own >= major)
    }
}

/// Each list comes before the Makefiles' own flags, which therefore win.
#[derive(Debug, Default, PartialEq)]
pub struct Flags {
    pub kernel: Vec<&'static str>,
    /// For the programs that the build makes for its own use.
    pub host: Vec<&'static str>,
    /// For make's command line.
    pub variables: Vec<&'static str>,
}

impl Flags {
    pub fn of(version: KernelVersion, kernel: CompilerDefaults, host: CompilerDefaults) -> Self {
        let before = |major: u32, minor: u32| version < KernelVersion(major, minor);
        let chosen = |flags: &[(bool, &'static str)]| {
            flags.iter().filter(|(is_needed, _)| *is_needed).map(|(_, flag)| *flag).collect()
        };
        Self {
            kernel: chosen(&[
                // Some Makefiles name no standard, and C23 makes keywords of `bool` and `false`.
                (kernel.is_c23, "-std=gnu11"),
                // Retpolines cannot be had with it.
                (kernel.has_branch_protection, "-fcf-protection=none"),
                // Without this, `= {0}` clears only the first member of a union.
                (kernel.is_gcc_from(15), "-fzero-init-padding-bits=all"),
                // The decompressor defines a variable twice.
                (kernel.is_gcc_from(10) && before(5, 8), "-fcommon"),
                // QEMU does not find the PVH entry point behind that note.
                (kernel.notes_instructions && before(6, 5), "-Wa,-mx86-used-note=no"),
            ]),
            host: chosen(&[
                (host.is_c23 && before(6, 15), "-std=gnu11"),
                (host.is_gcc_from(10) && before(5, 8), "-fcommon"),
                // objtool is built with -Werror, whatever the config says.
                (host.is_gcc_from(version.gcc_of_its_day() + 1), "-w"),
            ]),
            // A second CPU sets the stack's canary in a function that checks it, and panics.
            variables: chosen(&[(
                kernel.is_gcc_from(10) && before(5, 8),
                "CFLAGS_smpboot.o=-fno-stack-protector",
            )]),
        }
    }

    /// Such as `CC += -fcommon`.
    pub fn in_words(&self) -> Vec<String> {
        let lists = [("CC", &self.kernel), ("HOSTCC", &self.host)];
        let added = lists.into_iter().filter(|(_, flags)| !flags.is_empty());
        let added = added.map(|(variable, flags)| format!("{variable} += {}", flags.join(" ")));
        added.chain(self.variables.iter().map(|variable| (*variable).to_owned())).collect()
    }
}

/// Those that do not fit a tree are left out: it has its own fix.
pub fn stock_fixups(version: KernelVersion) -> Vec<Patch> {
    macro_rules! before {
        ($first_without:expr, $name:literal) => {
            (version < $first_without).then(|| {
                Patch::stock($name, include_str!(concat!("../../../../../kernels/fixups/", $name, ".patch")))
            })
        };
    }
    [
        before!(KernelVersion(5, 12), "objtool-no-symbol-table"),
        before!(KernelVersion(5, 8), "objtool-no-section-symbol"),
    ]
    .into_iter()
    .flatten()
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gcc(major: u32, more: &str) -> CompilerDefaults {
        CompilerDefaults::of(&format!("#define __GNUC_MINOR__ 2\n#define __GNUC__ {major}\n{more}"), b"")
    }

    fn flags(version: KernelVersion, defaults: CompilerDefaults) -> Vec<String> {
        Flags::of(version, defaults, defaults).in_words()
    }

    #[test]
    fn version_is_read_from_the_makefile_and_ordered_by_number() {
        let of = KernelVersion::of_makefile;
        assert_eq!(of("# x\nVERSION = 5\nPATCHLEVEL = 10\nSUBLEVEL = 2\n"), Some(KernelVersion(5, 10)));
        assert!(of("VERSION=5\nPATCHLEVEL=9") < Some(KernelVersion(5, 10)));
        assert_eq!(of("VERSION_OF_OTHERS = 5\nPATCHLEVEL = 1"), None);
    }

    #[test]
    fn kernel_gets_no_flags_from_a_compiler_of_its_day() {
        assert!(flags(KernelVersion(4, 19), gcc(8, "")).is_empty());
        assert!(flags(KernelVersion(6, 1), gcc(12, "#define __STDC_VERSION__ 201710L")).is_empty());
    }

    #[test]
    fn old_kernel_gets_flags_from_a_newer_compiler() {
        assert_eq!(
            flags(KernelVersion(5, 4), gcc(12, "")),
            ["CC += -fcommon", "HOSTCC += -fcommon -w", "CFLAGS_smpboot.o=-fno-stack-protector"]
        );
    }

    #[test]
    fn flags_that_shape_the_code_are_the_same_in_every_version() {
        let newest = gcc(16, "#define __STDC_VERSION__ 202311L\n#define __CET__ 3");
        for version in [KernelVersion(5, 10), KernelVersion(6, 12), KernelVersion(7, 2)] {
            assert_eq!(
                flags(version, newest)[0],
                "CC += -std=gnu11 -fcf-protection=none -fzero-init-padding-bits=all"
            );
        }
    }

    #[test]
    fn clang_is_not_taken_for_the_gcc_that_it_imitates() {
        assert_eq!(gcc(4, "#define __clang__ 1").gcc, None);
    }
}
