//! Takes from a module what makes it slow to load under emulation. It runs the same code on the same data.

use object::elf::{R_X86_64_NONE, Rela64, SHT_RELA, STT_FUNC, SectionHeader64, Sym64};
use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SectionIndex, pod};
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Stripping {
    /// The reports of KASAN and lockdep name variables.
    keeps_variables: bool,
    /// Whether ftrace must be able to trace its functions.
    is_traced: bool,
}

impl Stripping {
    /// `None` for a kernel that insists on signatures.
    pub fn for_config(config: &str, is_traced: bool) -> Option<Self> {
        let has = |options: &[&str]| options.iter().any(|name| config.contains(&format!("CONFIG_{name}=y")));
        let insists = has(&[
            "MODULE_SIG_FORCE",
            "LOCK_DOWN_KERNEL_FORCE_INTEGRITY",
            "LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY",
        ]);
        (!insists).then(|| Self { keeps_variables: has(&["KASAN", "LOCKDEP"]), is_traced })
    }

    pub fn apply(self, module: &mut Vec<u8>) {
        unsign(module);
        for section in [".BTF", "_ftrace_eval_map"] {
            hide(module, section);
        }
        if let Some(untraced) = (!self.is_traced).then(|| without_calls_of_ftrace(module)).flatten() {
            *module = untraced;
        }
        if let Some(stripped) = with_fewer_symbols(module).filter(|_| !self.keeps_variables) {
            *module = stripped;
        }
    }
}

fn unsign(module: &mut Vec<u8>) {
    const TRAILER: &[u8] = b"~Module signature appended~\n";
    // Before the trailer is a 12-byte header, which ends with the signature's length.
    let length = module
        .strip_suffix(TRAILER)
        .and_then(|rest| rest.len().checked_sub(12 + u32::from_be_bytes(*rest.last_chunk()?) as usize));
    module.truncate(length.unwrap_or(usize::MAX));
}

/// The kernel finds sections by their names.
fn hide(module: &mut [u8], section: &str) -> Option<()> {
    let elf = ElfFile64::<LE>::parse(&*module).ok()?;
    let (names, _) = elf.section_by_name(".shstrtab")?.file_range()?;
    let name = elf.section_by_name(section)?.elf_section_header().sh_name.get(LE);
    let second_letter = usize::try_from(names.checked_add(u64::from(name) + 1)?).ok()?;
    *module.get_mut(second_letter)? = b'-';
    Some(())
}

fn place(section: &SectionHeader64<LE>) -> Option<Range<usize>> {
    let start = usize::try_from(section.sh_offset.get(LE)).ok()?;
    Some(start..start.checked_add(section.sh_size.get(LE).try_into().ok()?)?)
}

/// Each function begins with a call of `__fentry__`. As the module loads, ftrace looks up each such call and makes it a
/// no-op. This puts the same no-op there, and hides the list of the calls.
fn without_calls_of_ftrace(module: &[u8]) -> Option<Vec<u8>> {
    const CALL: u8 = 0xe8;
    const NO_OP: [u8; 5] = [0x0f, 0x1f, 0x44, 0, 0];
    let (elf, mut untraced) = (ElfFile64::<LE>::parse(module).ok()?, module.to_vec());
    let (sections, hook) = (elf.elf_section_table(), elf.symbol_by_name("__fentry__")?.index().0);
    for section in sections.iter().filter(|section| section.sh_type.get(LE) == SHT_RELA) {
        let code = place(sections.section(SectionIndex(section.sh_info.get(LE) as usize)).ok()?)?;
        let mut operands = Vec::new();
        for it in pod::slice_from_all_bytes_mut::<Rela64<LE>>(untraced.get_mut(place(section)?)?).ok()? {
            if it.r_sym(LE, false) as usize == hook {
                operands.push(usize::try_from(it.r_offset.get(LE)).ok()?);
                it.set_r_info(LE, false, 0, R_X86_64_NONE);
            }
        }
        for operand in operands {
            let rest = untraced.get_mut(code.clone())?.get_mut(operand.checked_sub(1)?..)?;
            *rest.first_chunk_mut().filter(|call| call[0] == CALL)? = NO_OP;
        }
    }
    hide(&mut untraced, "__mcount_loc").map(|()| untraced)
}

/// ftrace searches the whole symbol table once for each function. What stays is the functions, for stack
/// traces, and whatever a relocation names.
fn with_fewer_symbols(module: &[u8]) -> Option<Vec<u8>> {
    let (elf, mut stripped) = (ElfFile64::<LE>::parse(module).ok()?, module.to_vec());
    let (sections, symbols) = (elf.elf_section_table(), elf.elf_symbol_table());
    let relocations = sections.iter().filter(|section| section.sh_type.get(LE) == SHT_RELA).map(place);
    let relocations: Vec<Range<usize>> = relocations.collect::<Option<_>>()?;
    let is_function = |symbol: &Sym64<LE>| {
        symbol.st_type() == STT_FUNC
            && !symbols.symbol_name(LE, symbol).is_ok_and(|name| name.starts_with(b"__pfx_"))
    };
    let mut stays: Vec<bool> = symbols.iter().map(is_function).collect();
    *stays.first_mut()? = true;
    for range in &relocations {
        for relocation in pod::slice_from_all_bytes::<Rela64<LE>>(module.get(range.clone())?).ok()? {
            *stays.get_mut(relocation.r_sym(LE, false) as usize)? = true;
        }
    }
    let (mut kept, mut new_index): (Vec<Sym64<LE>>, Vec<u32>) = Default::default();
    for (symbol, stays) in symbols.iter().zip(stays) {
        new_index.push(kept.len().try_into().ok()?);
        kept.extend(stays.then_some(*symbol));
    }
    for range in relocations {
        for relocation in pod::slice_from_all_bytes_mut::<Rela64<LE>>(stripped.get_mut(range)?).ok()? {
            let symbol = *new_index.get(relocation.r_sym(LE, false) as usize)?;
            relocation.set_r_info(LE, false, symbol, relocation.r_type(LE, false));
        }
    }
    let (table, kept) = (sections.section(symbols.section()).ok()?, pod::bytes_of_slice(&kept));
    stripped.get_mut(place(table)?)?.get_mut(..kept.len())?.copy_from_slice(kept);
    let headers = stripped.get_mut(usize::try_from(elf.elf_header().e_shoff.get(LE)).ok()?..)?;
    let (headers, _) = pod::slice_from_bytes_mut::<SectionHeader64<LE>>(headers, sections.len()).ok()?;
    let header = headers.get_mut(symbols.section().0)?;
    header.sh_size.set(LE, kept.len() as u64);
    // The first symbol that is not local.
    header.sh_info.set(LE, *new_index.get(table.sh_info.get(LE) as usize)?);
    Some(stripped)
}

#[cfg(test)]
mod tests {
    use super::*;
    use object::RelocationTarget;

    const SOURCE: &str = "extern int wanted(void); int unused = 1; static int own = 2; int shared = 3;
                          int __pfx_call(void) { return 0; } int call(void) { return wanted() + own + shared; }";

    /// The names of the symbols, and each relocation with its target.
    fn read(module: &[u8]) -> (String, Vec<String>) {
        let elf = ElfFile64::<LE>::parse(module).unwrap();
        let names: Vec<&str> = elf.symbols().map(|symbol| symbol.name().unwrap()).collect();
        let relocations = elf.sections().flat_map(|section| section.relocations()).map(|(at, relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else { panic!() };
            let target = elf.symbol_by_index(index).unwrap();
            format!("{at} {:?} {:?} {:?}", relocation.flags(), target.name(), target.section())
        });
        (names.join(" "), relocations.collect())
    }

    fn compiled(flags: &[&str]) -> Vec<u8> {
        let (mut cc, file) = (std::process::Command::new("cc"), tempfile::NamedTempFile::new().unwrap());
        cc.args(flags).args(["-c", "-xc", "-", "-o"]).arg(file.path());
        let (context, limit) = (crate::context::Context::silent(), std::time::Duration::from_secs(60));
        crate::process::output(&context, cc, SOURCE.as_bytes(), limit).unwrap();
        std::fs::read(file.path()).unwrap()
    }

    #[test]
    fn module_that_is_not_traced_has_the_code_that_the_compiler_makes_with_no_ops_for_ftrace() {
        let for_ftrace = ["-fno-pic", "-pg", "-mfentry", "-mrecord-mcount"];
        let after = |is_traced| {
            let mut module = compiled(&for_ftrace);
            Stripping::for_config("CONFIG_KASAN=y", is_traced).unwrap().apply(&mut module);
            module
        };
        let section = |module: &[u8], name: &str| {
            Some(ElfFile64::<LE>::parse(module).unwrap().section_by_name(name)?.data().unwrap().to_vec())
        };
        let (untraced, with_no_ops) =
            (after(false), compiled(&[&for_ftrace[..], &["-mnop-mcount"]].concat()));
        assert_eq!(section(&untraced, ".text"), section(&with_no_ops, ".text"));
        assert_ne!(section(&untraced, ".text"), section(&after(true), ".text"));
        assert!(section(&untraced, "__mcount_loc").is_none() && after(true) == compiled(&for_ftrace));
    }

    #[test]
    fn relocations_keep_their_targets_and_a_debugging_kernel_its_variables() {
        let whole = compiled(&[]);
        let mut light = whole.clone();
        Stripping::for_config("CONFIG_KASAN=y", true).unwrap().apply(&mut light);
        assert!(light == whole && Stripping::for_config("CONFIG_MODULE_SIG_FORCE=y", true).is_none());
        Stripping::for_config("", true).unwrap().apply(&mut light);
        let (names, relocations) = read(&light);
        assert_eq!((names.trim(), relocations), ("shared call wanted", read(&whole).1));
    }
}
