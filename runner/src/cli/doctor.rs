//! `kmatrix doctor`

use super::{Exit, output};
use crate::provision::cache::Cache;
use crate::engine::host;
use kmatrix_core::error::{Blame, Result};
use crate::provision::kernel::toolchain::{self, Tool};
use crate::vm::placement::Placement;
use crate::vm::{AccelChoice, Hypervisor};
use kmatrix_core::units::Bytes;

const GPGV: Tool = Tool { name: "gpgv", packages: ["gpgv", "gnupg2", "gnupg"] };

fn line(state: &str, text: impl std::fmt::Display) -> String {
    format!("  {state:<8}{text}\n")
}

fn tool(tool: &Tool, when_missing: &str, purpose: &str) -> String {
    match tool.is_present() {
        true => line("ok", tool.name),
        false => line(
            when_missing,
            format_args!("{}{purpose}: {}", tool.name, toolchain::install_command(&[tool])),
        ),
    }
}

fn cache() -> Result<String> {
    let cache = Cache::open(&|_| {})?;
    let doing = format!("cannot write to the cache {}", cache.root().display());
    tempfile::tempfile_in(cache.root()).or_host(&doing)?;
    let room = crate::provision::cache::room(cache.root()).or_host(&doing)?;
    Ok(format!("cache {}, with {} free", cache.root().display(), room.roughly()))
}

fn quietness() -> String {
    let tuning = host::tuning();
    let fact = |name: &str, found: Option<(String, bool)>, advice: &str| match found {
        None => line("unknown", format_args!("{name}: this host does not say")),
        Some((value, true)) => line("ok", format_args!("{name}: {value}")),
        Some((value, false)) => line("noisy", format_args!("{name}: {value}; {advice}")),
    };
    let switch =
        |state: Option<bool>| state.map(|is_on| (if is_on { "on" } else { "off" }.to_owned(), !is_on));
    let huge = Bytes(host::free_memory(&Placement { huge_pages: true, ..Placement::default() }));
    [
        fact(
            "governor",
            tuning.governor.map(|name| (name.clone(), name == "performance")),
            "run `cpupower frequency-set -g performance`",
        ),
        fact("turbo", switch(tuning.turbo), "with it, a core's speed follows its heat"),
        fact("SMT", switch(tuning.smt), "with --pin, second threads are used last"),
        fact("load", tuning.load.map(|load| (format!("{load:.2}"), load < 0.5)), "something else is running"),
        line("ok", format_args!("{} in free huge pages, for --huge-pages", huge.roughly())),
    ]
    .concat()
}

/// Fails only if no matrix at all could run.
pub(super) fn run() -> Result<Exit> {
    let qemu =
        Hypervisor::detect(AccelChoice::Auto).map(|hypervisor| host::facts(&hypervisor, None).machines());
    let essentials = [qemu, cache()];
    let mut text = String::from("To run matrices:\n");
    text.extend(
        essentials
            .iter()
            .map(|check| check.as_ref().map_or_else(|why| line("MISSING", why), |fact| line("ok", fact))),
    );
    text += &line(
        "ok",
        format_args!("{} of memory for guests", Bytes(host::free_memory(&Placement::default())).roughly()),
    );
    text += "For steady figures:\n";
    text += &quietness();
    text += "To use Debian's kernels:\n";
    text += &tool(&GPGV, "MISSING", "");
    text += "To build kernels:\n";
    text.extend(toolchain::REQUIRED.iter().map(|needed| tool(needed, "MISSING", "")));
    text.extend(
        toolchain::OPTIONAL
            .iter()
            .map(|(optional, purpose)| tool(optional, "absent", &format!(", which {purpose}"))),
    );
    output::print(&text)?;
    Ok(if essentials.iter().all(Result::is_ok) { Exit::Success } else { Exit::HostCannot })
}
