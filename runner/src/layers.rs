//! Tests that read the sources, and hold them to the layers that `docs/architecture.md` describes.

use regex_lite::Regex;
use std::path::{Path, PathBuf};

/// A crate's top-level modules, lowest first. Each may import only those before it, so there can be no cycle.
const RUNNER: &str = "atomic runtime logging context process provision vm trial store report import run bisect check \
    watch cli fuzzing layers lib main";
const CORE: &str = "error units text role yaml kconfig recipe stats metric fio listing workload matrix record crash suite_output \
    addresses daemon topology support drivers read_back profile schedule sample explore analysis why outcome rounds \
    bisect check watch lib";
const AGENT: &str = "failure counters init kernel_files modules tools network readings pipes rpc daemon client \
    observer workload server suite recovery shell node appliance channel main";

/// What starts a process, opens a socket, or reads or waits for a clock.
const NOT_IN_THE_CORE: &str = concat!(
    r"\bprocess::|\bCommand::new\b|\b(tokio|nix|libc|reqwest)::",
    r"|\b(Tcp|Unix)(Stream|Listener)::(connect|bind)|\b(TcpListener|UdpSocket|UnixStream|UnixDatagram|ToSocketAddrs)\b",
    r"|\b(Instant|SystemTime)\b|::now\b|\bsleep\(",
);

struct SourceFile {
    /// From the folder that was searched.
    path: PathBuf,
    /// With each line that is only a comment left empty.
    code: String,
}

fn sources(folder: &str) -> Vec<SourceFile> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let paths = walkdir::WalkDir::new(&folder).into_iter().map(|entry| entry.unwrap().path().to_owned());
    let read = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let lines = text.lines().map(|line| if line.trim_start().starts_with("//") { "" } else { line });
        SourceFile {
            path: path.strip_prefix(&folder).unwrap().into(),
            code: Vec::from_iter(lines).join("\n"),
        }
    };
    let files: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).map(read).collect();
    assert!(!files.is_empty(), "there are no sources in {}", folder.display());
    files
}

/// The modules above its own that a file names, by way of `crate::` or of enough `super::`. Tests may name any,
/// since most of them make their plans from a matrix's text.
fn upward_imports<'a>(file: &'a SourceFile, layers: &str) -> Vec<&'a str> {
    let layer_of = |module: &str| layers.split_whitespace().position(|layer| layer == module);
    let stem = file.path.with_extension("");
    let module: Vec<&str> =
        stem.iter().map(|name| name.to_str().unwrap()).filter(|name| *name != "mod").collect();
    let own_layer =
        layer_of(module[0]).unwrap_or_else(|| panic!("give `{}` a layer in layers.rs", module[0]));
    if module.iter().any(|name| name.starts_with("tests")) {
        return Vec::new();
    }
    let code = file.code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let ways_to_the_root = ["crate::".to_owned(), "super::".repeat(module.len())];
    let starts = ways_to_the_root.iter().flat_map(|way| code.split(way.as_str()).skip(1));
    starts.flat_map(first_names).filter(|name| layer_of(name) > Some(own_layer)).collect()
}

fn faults_of(files: &[SourceFile], layers: &str) -> Vec<String> {
    let of_file = |file: &SourceFile| {
        let names = upward_imports(file, layers).into_iter();
        Vec::from_iter(names.map(|name| format!("{} imports {name}", file.path.display())))
    };
    files.iter().flat_map(of_file).collect()
}

/// The first name of the path at the start of `code`, or of each path in the group there.
fn first_names(code: &str) -> Vec<&str> {
    fn first_name(path: &str) -> &str {
        path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
    }
    let Some(group) = code.strip_prefix('{') else { return vec![first_name(code)] };
    let (mut names, mut depth) = (vec![first_name(group)], 0);
    for (at, character) in group.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => names.push(first_name(&group[at + 1..])),
            _ => {}
        }
    }
    names
}

#[test]
fn imports_point_one_way() {
    let crates = [("src", RUNNER), ("core/src", CORE), ("../guest-agent/src", AGENT)];
    let faults = crates.map(|(folder, layers)| faults_of(&sources(folder), layers)).concat();
    assert!(faults.is_empty(), "these import from a higher layer:\n{}", faults.join("\n"));
}

#[test]
fn cycle_is_a_fault_in_any_order_of_the_layers() {
    let files =
        [("a.rs", "use crate::b::B;"), ("b/mod.rs", "use crate::c::C;"), ("c.rs", "use super::a::A;")];
    let files = files.map(|(path, code)| SourceFile { path: path.into(), code: code.into() });
    assert_eq!(faults_of(&files, "c b a"), ["c.rs imports a"]);
    for layers in ["a b c", "a c b", "b a c", "b c a", "c a b"] {
        assert!(!faults_of(&files, layers).is_empty(), "{layers}");
    }
    assert!(faults_of(&files[..2], "c b a").is_empty());
}

#[test]
fn upward_import_is_found_however_it_is_written() {
    for (path, code, expected) in [
        ("vm/qemu.rs", "use crate::provision::Provisioner; use super::run;", &[][..]),
        ("vm/qemu.rs", "fn f() { crate::store::open() }", &["store"]),
        ("vm/qemu.rs", "use crate::{process::{run, cli},\n trial::Node}; f(a, report)", &["trial"]),
        ("vm/qemu.rs", "use super::super::run;", &["run"]),
        ("vm/mod.rs", "use super::cli::Exit;", &["cli"]),
        ("vm/mod.rs", "use crate::run;\n#[cfg(test)]\nmod tests { use crate::cli; }", &["run"]),
    ] {
        assert_eq!(
            upward_imports(&SourceFile { path: path.into(), code: code.into() }, RUNNER),
            expected,
            "{code}"
        );
    }
}

/// Each command has its `Arguments`, and each kind of error its `Result`.
#[test]
fn no_two_public_types_have_one_name() {
    let public = Regex::new(r"(?m)^pub\S* (?:struct|enum|trait|type) (\w+)").unwrap();
    let files = ["src", "core/src", "../guest-agent/src", "../guest-agent/protocol/src"].map(sources);
    let of_tests = Regex::new("tests|simulation").unwrap();
    let files = files.iter().flatten().filter(|file| !of_tests.is_match(&file.path.to_string_lossy()));
    let mut names =
        Vec::from_iter(files.flat_map(|it| public.captures_iter(&it.code)).map(|it| it[1].to_owned()));
    names.sort();
    let repeated = names.chunk_by(PartialEq::eq).filter(|alike| alike.len() > 1).map(|alike| &alike[0]);
    assert_eq!(Vec::from_iter(repeated), ["Arguments", "Result"]);
}

#[test]
fn core_has_no_process_socket_or_clock() {
    let forbidden = Regex::new(NOT_IN_THE_CORE).unwrap();
    let mut faults = Vec::new();
    for file in sources("core/src") {
        for (line, number) in file.code.lines().zip(1..).filter(|(line, _)| forbidden.is_match(line)) {
            faults.push(format!("{}:{number}: {}", file.path.display(), line.trim()));
        }
    }
    assert!(faults.is_empty(), "these belong outside the core:\n{}", faults.join("\n"));
}

#[test]
fn trials_and_samples_know_no_workload_or_collector_by_name() {
    let stems = |folder: &str, is_one: &str| {
        let files = sources(folder).into_iter().filter(|file| file.code.contains(is_one));
        Vec::from_iter(files.map(|file| file.path.with_extension("").display().to_string())).join("|")
    };
    let workloads = stems("core/src/workload", "impl Workload for");
    let collectors = stems("core/src/metric/collector", "impl Collector for");
    let by_name = Regex::new(&format!(
        r"\bworkload::(\{{[^}}]*\b)?({workloads})\b|\bcollector::(\{{[^}}]*\b)?({collectors})\b|\b(AnyWorkload|Job)::[A-Z]"
    ))
    .unwrap();
    assert!(
        by_name.is_match("use crate::metric::collector::{self, wire};")
            && by_name.is_match("workload::fio::Fio")
    );
    for file in sources("src/trial").into_iter().chain(sources("core/src/sample")) {
        let code = file.code.split("#[cfg(test)]").next().unwrap();
        // Each `Procedure` is led by a file of its own, and exploring by two.
        let is_exempt = ["tests.rs", "suites.rs", "recovery.rs", "lab.rs", "programs.rs"]
            .iter()
            .any(|name| file.path.ends_with(name));
        let found = by_name.find(code).filter(|_| !is_exempt);
        assert_eq!(found.map(|name| name.as_str()), None, "{}", file.path.display());
    }
}
