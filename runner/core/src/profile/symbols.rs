//! Names the function at an address, from a guest's `/proc/kallsyms` and `/proc/modules`.

use super::subsystems::{self, OTHER, USER_SPACE};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

const KERNEL_START: u64 = 1 << 63;
/// Several labels may share an address with a function. These are none themselves.
const MARKERS: [&str; 4] = ["_text_start", "_text_end", "_stext", "_text"];
const END_OF_CODE: &str = "_etext";

/// One function for all of a family whose members stand in for each other between versions and CPUs.
const ALIASES: [(&str, &[&str]); 6] = [
    ("memcpy", &["memcpy", "__memcpy", "memcpy_orig", "memcpy_erms"]),
    ("memset", &["memset", "__memset", "memset_orig", "memset_erms"]),
    ("memmove", &["memmove", "__memmove"]),
    ("clear_page", &["clear_page_orig", "clear_page_rep", "clear_page_erms", "__clear_pages_unrolled"]),
    (
        "copy_user",
        &[
            "copy_user_generic_string",
            "copy_user_generic_unrolled",
            "copy_user_enhanced_fast_string",
            "copy_user_short_string",
            "rep_movs_alternative",
        ],
    ),
    (
        "__x86_return_thunk",
        &["srso_return_thunk", "srso_safe_ret", "retbleed_return_thunk", "its_return_thunk"],
    ),
];

/// Without what the build adds, such as `.isra.0`, `.cold`, or the `__pi_` of code that also runs before the kernel is mapped.
fn plain(name: &str) -> &str {
    let name = name.trim_start_matches("__pi_");
    let name = name.split('.').next().filter(|start| !start.is_empty()).unwrap_or(name);
    ALIASES.iter().find(|(_, members)| members.contains(&name)).map_or(name, |(family, _)| family)
}

/// Where each module is in one boot.
fn modules_in(proc_modules: &str) -> BTreeMap<&str, Range<u64>> {
    let module = |line| {
        let fields = Vec::from_iter(str::split_whitespace(line));
        let start = u64::from_str_radix(fields.get(5)?.strip_prefix("0x")?, 16).ok()?;
        Some((fields[0], start..start.saturating_add(fields[1].parse().ok()?)))
    };
    proc_modules.lines().filter_map(module).collect()
}

/// A kernel's functions, in a form that holds for every boot of it with the same modules.
pub struct Symbols {
    /// A line for each function: its address, subsystem and name, with tabs between them. Before each module's comes
    /// a line with only its name, and their addresses are counted from its start.
    text: String,
    /// By module, with "" for the kernel itself: each address, and where the rest of its line starts.
    lines: BTreeMap<String, Vec<(u64, usize)>>,
}

impl Symbols {
    /// `None` if the kernel hides its addresses, or has no symbols.
    pub fn from_guest(kallsyms: &str, proc_modules: &str) -> Option<Self> {
        let modules = modules_in(proc_modules);
        let mut by_module: BTreeMap<&str, BTreeMap<u64, &str>> = BTreeMap::new();
        for fields in kallsyms.lines().map(|line| Vec::from_iter(line.split_whitespace())) {
            let [address, _kind, name, module @ ..] = &fields[..] else { continue };
            let module = module.first().map_or("", |module| module.trim_matches(['[', ']']));
            let start =
                if module.is_empty() { Some(0) } else { modules.get(module).map(|place| place.start) };
            let address = u64::from_str_radix(address, 16).ok().filter(|address| *address >= KERNEL_START);
            if let Some(offset) = address.zip(start).and_then(|(address, start)| address.checked_sub(start))
                && !MARKERS.iter().any(|marker| name.ends_with(marker) && name.starts_with('_'))
            {
                by_module.entry(module).or_default().entry(offset).or_insert(plain(name));
            }
        }
        let mut text = String::new();
        for (module, functions) in &by_module {
            let end =
                functions.values().position(|name| *name == END_OF_CODE).map_or(functions.len(), |at| at + 1);
            let names = Vec::from_iter(functions.values().copied().take(end));
            text += &format!("{module}\n");
            for ((address, name), subsystem) in functions.iter().zip(subsystems::of_each(module, &names)) {
                text += &format!("{address:x}\t{subsystem}\t{name}\n");
            }
        }
        Self::from_text(text)
    }

    /// The reverse of [`Self::as_text`].
    pub fn from_text(text: String) -> Option<Self> {
        let (mut lines, mut module, mut at) = (BTreeMap::<String, Vec<_>>::new(), None, 0);
        for line in text.split_inclusive('\n') {
            match line.split_once('\t') {
                None => module = Some(lines.entry(line.trim_end().to_owned()).or_default()),
                Some((address, _)) => {
                    module.as_mut()?.push((u64::from_str_radix(address, 16).ok()?, at + address.len() + 1));
                }
            }
            at += line.len();
        }
        lines.contains_key("").then_some(Self { text, lines })
    }

    pub fn as_text(&self) -> &str {
        &self.text
    }

    /// What a list of modules must have in common with another for the same symbols to serve both.
    pub fn identity_of(proc_modules: &str) -> Vec<&str> {
        modules_in(proc_modules).into_keys().collect()
    }

    pub fn are_hidden(proc_modules: &str) -> bool {
        modules_in(proc_modules).values().any(|place| place.start == 0)
    }

    fn find(&self, module: &str, offset: u64) -> Option<(&str, &str)> {
        let lines = self.lines.get(module)?;
        let (_, at) = lines[..lines.partition_point(|(start, _)| *start <= offset)].last()?;
        let (subsystem, name) = self.text[*at..].lines().next()?.split_once('\t')?;
        (name != END_OF_CODE).then_some((name, subsystem))
    }
}

/// The functions of one running guest.
pub struct AddressMap {
    symbols: Arc<Symbols>,
    /// In the order of their addresses.
    modules: Vec<(Range<u64>, String)>,
}

impl AddressMap {
    /// What the plugin calls the blocks for which its table has no room.
    pub const NO_ROOM: u64 = u64::MAX;

    pub fn new(symbols: Arc<Symbols>, proc_modules: &str) -> Self {
        let modules = modules_in(proc_modules).into_iter().map(|(name, place)| (place, name.to_owned()));
        let mut modules = Vec::from_iter(modules);
        modules.sort_by_key(|(place, _)| place.start);
        Self { symbols, modules }
    }

    /// Each one's name and subsystem.
    pub fn functions(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.symbols.text.lines().filter_map(|line| line.split_once('\t')?.1.split_once('\t'));
        // Some kernels have a symbol for the padding before each function.
        lines.map(|(subsystem, name)| (name, subsystem)).filter(|(name, _)| !name.starts_with("__pfx_"))
    }

    /// Its name and its subsystem.
    pub fn function_at(&self, address: u64) -> (&str, &str) {
        // A module's size includes its data, which may lie elsewhere, so its range may reach over the next one.
        let module = self.modules[..self.modules.partition_point(|(place, _)| place.start <= address)].last();
        let found = match module {
            _ if address < KERNEL_START => Some(("(programs)", USER_SPACE)),
            Some((place, name)) if place.contains(&address) => self.symbols.find(name, address - place.start),
            Some(_) => None,
            None => self.symbols.find("", address),
        };
        found.unwrap_or(("(code without a name)", OTHER))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const KALLSYMS: &str = "ffffffff81000000 T _stext\nffffffff81000000 T tcp_ack.isra.0\nffffffff81000100 T __pi_memset_orig\n\
        ffffffff81000200 t tcp_ack.cold\nffffffff81000300 T schedule\nffffffff81000400 T default_idle\n\
        ffffffff81000500 T _etext\nffffffff83000000 t start_kernel\n\
        ffffffffc0002040 t decode_attr\t[nfsv4]\nffffffffc0001000 t call_it\t[sunrpc]\nffffffffc0009000 t bpf_prog\t[bpf]\n";
    const MODULES: &str =
        "nfsv4 4096 0 - Live 0xffffffffc0002000\nsunrpc 8192 1 nfsv4, Live 0xffffffffc0001000 (E)\n";

    pub fn map() -> AddressMap {
        AddressMap::new(Symbols::from_guest(KALLSYMS, MODULES).unwrap().into(), MODULES)
    }

    #[test]
    fn address_is_named_without_the_compilers_suffix_and_one_outside_all_code_is_not_named() {
        let map = map();
        for (address, name, subsystem) in [
            (0xffff_ffff_8100_0010, "tcp_ack", "network stack"),
            (0xffff_ffff_8100_0210, "tcp_ack", "network stack"),
            (0xffff_ffff_8100_0100, "memset", "memory copies"),
            (0xffff_ffff_c000_2050, "decode_attr", "NFS client"),
            (0xffff_ffff_8300_0010, "(code without a name)", OTHER),
            (0xffff_ffff_c000_9000, "(code without a name)", OTHER),
            (AddressMap::NO_ROOM, "(code without a name)", OTHER),
            (0x40_0000, "(programs)", USER_SPACE),
        ] {
            assert_eq!(map.function_at(address), (name, subsystem), "{address:x}");
        }
    }

    #[test]
    fn stored_symbols_serve_a_boot_whose_modules_are_elsewhere() {
        let stored = Symbols::from_text(map().symbols.as_text().to_owned()).unwrap();
        let moved = "nfsv4 4096 0 - Live 0xffffffffc0001000\nsunrpc 8192 1 nfsv4, Live 0xffffffffc0700000\n";
        let map = AddressMap::new(stored.into(), moved);
        let names = [0xffff_ffff_c000_1040, 0xffff_ffff_c070_0000].map(|address| map.function_at(address).0);
        assert_eq!(names, ["decode_attr", "call_it"]);
    }

    #[test]
    fn kernel_that_hides_its_addresses_has_no_symbols() {
        assert!(Symbols::from_guest("0000000000000000 T schedule\n", "").is_none());
    }

    #[test]
    fn each_family_of_functions_has_a_subsystem() {
        let subsystems = ALIASES.map(|(family, _)| subsystems::of_each("", &[family])[0]);
        assert!(!subsystems.contains(&OTHER), "{subsystems:?}");
    }
}
