//! The manual's examples must work, and its links must lead somewhere.

use crate::sandbox::{Sandbox, repository};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use std::path::{Path, PathBuf};

/// Lines that a terminal shows at once.
const SCREEN: usize = 36;

#[derive(Default)]
struct Page {
    path: PathBuf,
    anchors: Vec<String>,
    links: Vec<String>,
    /// Each with its language. Code within a sentence has none.
    code: Vec<(String, String)>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let mut page = Self { path: path.to_owned(), ..Self::default() };
        let (source, mut text, mut language) =
            (std::fs::read_to_string(path).unwrap(), String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    language = name.to_string();
                    text.clear();
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string())
                }
                Event::Text(more) => text.push_str(&more),
                Event::Code(more) => {
                    text.push_str(&more);
                    page.code.push((String::new(), more.to_string()));
                }
                Event::End(TagEnd::Heading(_)) => {
                    let kept =
                        text.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
                    page.anchors.push(kept.replace(' ', "-"));
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.code.push((std::mem::take(&mut language), text.clone()))
                }
                _ => {}
            }
        }
        page
    }

    fn code_in<'a>(&'a self, languages: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.code
            .iter()
            .filter(|(language, _)| languages.contains(&language.as_str()))
            .map(|(_, code)| code.as_str())
    }
}

fn pages() -> Vec<Page> {
    let files = [repository(), repository().join("docs")].into_iter().flat_map(|it| it.read_dir().unwrap());
    let paths =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| Page::read(&path)).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (pages, mut broken) = (pages(), Vec::new());
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            if !target.exists()
                || (!anchor.is_empty() && !Page::read(&target).anchors.iter().any(|it| it == anchor))
            {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(pages.iter().any(|page| !page.links.is_empty()) && broken.is_empty(), "{broken:#?}");
}

/// `--help` is acted on only when all that comes before it has been parsed, and then nothing is run.
#[test]
fn every_command_line_is_taken() {
    let (sandbox, mut lines) = (Sandbox::without_guests(""), Vec::new());
    for page in pages() {
        let typed =
            page.code_in(&["console"]).flat_map(str::lines).filter_map(|line| line.strip_prefix("$ "));
        // Within a sentence, a word in capitals or an ellipsis stands for something else.
        let is_literal = |code: &&str| !code.contains(|c: char| c.is_uppercase() || "…|".contains(c));
        let all = page
            .code_in(&["sh"])
            .flat_map(str::lines)
            .chain(typed)
            .chain(page.code_in(&[""]).filter(is_literal));
        let own = all.filter_map(|line| line.trim_start_matches("git bisect run ").strip_prefix("kmatrix "));
        lines.extend(own.map(|line| {
            line.split([' ']).take_while(|word| !["#", ">"].contains(word)).collect::<Vec<_>>().join(" ")
        }));
    }
    lines.sort();
    lines.dedup();
    assert!(lines.len() > 30, "{lines:#?}");
    for line in lines {
        let finished = sandbox.kmatrix(&format!("{line} --help"));
        assert!(finished.code == Some(0) && finished.stdout.contains("Usage:"), "{line}: {finished:?}");
    }
}

/// An example shows only the keys that it is about, so it is laid over a small matrix. A list is one of workloads.
#[test]
fn every_yaml_example_is_planned() {
    let mut sandbox = Sandbox::without_guests("");
    sandbox.set_path("HOME", &sandbox.path(""));
    sandbox.write("base.yaml", "kernel: debian-6.1\nworkloads: [iozone]\n");
    sandbox.write("my.fio", "[job]\nrw=read\nsize=1m\niodepth=${DEPTH}\n");
    let pynfs =
        ["nfs4.0/testserver.py", "nfs4.1/testserver.py", "nfs4.1/xdrdef/nfs4_const.py", "rpc/rpc_const.py"];
    pynfs.iter().for_each(|name| sandbox.write(&format!("src/pynfs/{name}"), ""));
    for name in ["reproduce.sh", "my-tests.sh"] {
        sandbox.write(name, "#!/bin/sh\n");
    }
    let mut planned = 0;
    for page in pages() {
        for example in page.code_in(&["yaml"]) {
            let key = if example.starts_with('-') { "workloads:\n" } else { "" };
            let example = example.replace("\"…\"", &"a".repeat(64));
            sandbox.write("m.yaml", format!("extends: base.yaml\n{key}{example}"));
            let finished = sandbox.kmatrix("plan m.yaml");
            assert!(finished.code == Some(0), "{}:\n{example}{finished:?}", page.path.display());
            planned += 1;
        }
    }
    assert!(planned > 15, "{planned}");
}

#[test]
fn short_help_fits_a_screen_and_long_help_has_the_other_flags() {
    let mut sandbox = Sandbox::without_guests("");
    sandbox.environment.push(("COLUMNS", "100".into()));
    for command in ["check", "explore", "run", "tune", "watch", "bisect", "bisect-step"] {
        let short = sandbox.kmatrix(&format!("{command} -h")).exits(0).stdout;
        assert!(short.lines().count() <= SCREEN && !short.contains("--huge-pages"), "{short}");
        sandbox.kmatrix(&format!("{command} --help")).exits(0).says("--huge-pages");
    }
}
