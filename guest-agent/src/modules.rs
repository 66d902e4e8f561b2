//! Loads the kernel modules that the runner put in the initramfs.

use anyhow::{Context, Result, ensure};
use kmatrix_protocol::{EARLY_MODULES, MODULES, ModuleParam};
use nix::errno::Errno;
use nix::kmod::{ModuleInitFlags, finit_module};
use std::ffi::CString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub fn load_early() -> Result<()> {
    let mut files: Vec<PathBuf> = fs::read_dir(EARLY_MODULES)?.flatten().map(|entry| entry.path()).collect();
    files.sort();
    // No setup has come yet, so their parameters are taken from where those of built-in modules are.
    let cmdline = fs::read_to_string("/proc/cmdline")?;
    let mut declined: Vec<String> = Vec::new();
    for file in &files {
        let name = file.to_string_lossy().rsplit('-').next().unwrap_or_default().to_owned();
        let params = params_in(&cmdline, &name);
        // An appliance has drivers for hardware that is not there. One whose bus has declined would
        // fill the screen with the symbols that it lacks.
        if !declined.is_empty() && depends_on(&fs::read(file)?, &declined) {
            declined.push(name);
            continue;
        }
        match load(file, &params.join(" ")) {
            Ok(is_loaded) => declined.extend((!is_loaded).then_some(name)),
            Err(error) if params.is_empty() => eprintln!("{error:#}"),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// A module's words on the kernel's command line, as modprobe finds them.
fn params_in<'a>(cmdline: &'a str, module: &str) -> Vec<&'a str> {
    let mut is_quoted = false;
    let is_gap = |c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    };
    let words = cmdline.split(is_gap).filter_map(|word| word.split_once('.'));
    words.filter(|(name, _)| name.replace('-', "_") == module).map(|(_, param)| param).collect()
}

fn depends_on(module: &[u8], names: &[String]) -> bool {
    let list = module.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(b"depends="));
    String::from_utf8_lossy(list.unwrap_or_default())
        .split(',')
        .any(|needed| names.contains(&needed.replace('-', "_")))
}

pub fn load_all(names: &[String], params: &[ModuleParam]) -> Result<()> {
    let cmdline = fs::read_to_string("/proc/cmdline")?;
    for name in names {
        let own = params.iter().filter(|param| param.module == *name);
        let mut words: Vec<String> = own.map(|param| format!("{}=\"{}\"", param.name, param.value)).collect();
        words.extend(params_in(&cmdline, name).into_iter().map(str::to_owned));
        load(&Path::new(MODULES).join(name), &words.join(" "))?;
    }
    // The kernel only warns about a parameter it does not know, and the run would measure the default.
    for ModuleParam { module, name, .. } in params {
        let known = Path::new(&format!("/sys/module/{module}/parameters/{name}")).exists();
        ensure!(known, "this kernel shows no module parameter {module}.{name}");
    }
    // For a built-in module it also only warns about a value that it cannot take.
    if !params.is_empty()
        && let Some(line) = crate::init::kernel_log()?.lines().find(|line| {
            line.contains("' invalid for parameter") || line.contains("' too large for parameter")
        })
    {
        anyhow::bail!(
            "the kernel refused a module parameter: {}",
            line.split_once("] ").map_or(line, |(_, text)| text)
        );
    }
    Ok(())
}

/// Whether it stayed. A driver for a bus or a CPU feature that the machine lacks declines.
fn load(file: &Path, params: &str) -> Result<bool> {
    let is_loaded = match finit_module(File::open(file)?, &CString::new(params)?, ModuleInitFlags::empty()) {
        Ok(()) | Err(Errno::EEXIST) => true,
        Err(Errno::ENODEV) => false,
        Err(error) => {
            Err(error).with_context(|| format!("cannot load module {} {params}", file.display()))?
        }
    };
    crate::counters::step();
    // The initramfs lives in the guest's memory.
    fs::remove_file(file)?;
    Ok(is_loaded)
}
