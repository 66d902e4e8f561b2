//! The keys of a kernel that is built from source.

use super::fields::Fields;
use super::kernels::{Location, debian_version, location, package_word};
use super::tree::{Node, Result};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Build {
    pub code: Code,
    pub patches: Vec<PatchSource>,
    /// Applied only if the kernel does not build without them.
    pub fixups: Vec<PatchSource>,
    pub config: Vec<ConfigItem>,
    pub compiler: String,
    /// Whether a vmlinux alone will not do.
    #[serde(default)]
    pub bzimage: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    Git {
        repository: PathBuf,
        rev: String,
    },
    RemoteGit {
        url: String,
        rev: String,
    },
    Tarball(Location),
    /// A build folder, or a source folder that is built in place.
    Tree(PathBuf),
    DebianSource {
        version: String,
        suite: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchSource {
    /// A folder, an mbox, a quilt series or a diff.
    File(Location),
    CherryPick(String),
    Revert(String),
    /// So many patches from the start of a series. Only a bisection makes these.
    First(usize, Box<PatchSource>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConfigItem {
    /// `base`, `defconfig`, `debug` or `passthrough`.
    Stock(String),
    File(PathBuf),
    /// A name without `CONFIG_`, and its value.
    Option(String, String),
}

const COMPILER: &str = "gcc";

impl Build {
    /// With the base config and no patches.
    pub fn plain(code: Code) -> Self {
        Self {
            code,
            patches: Vec::new(),
            fixups: Vec::new(),
            config: Vec::new(),
            compiler: COMPILER.into(),
            bzimage: false,
        }
    }
}

pub fn build(kind: &str, fields: &Fields) -> Result<Build> {
    let value = fields.at(kind);
    let rev = || Ok(fields.read("ref", revision)?.unwrap_or_else(|| "HEAD".into()));
    let code = match kind {
        "git" if is_remote(value.text()?) => Code::RemoteGit { url: value.text()?.to_owned(), rev: rev()? },
        "git" => Code::Git { repository: value.path()?, rev: rev()? },
        "tarball" => Code::Tarball(location(value, fields.get("sha256"))?),
        "tree" => Code::Tree(value.path()?),
        _ => {
            Code::DebianSource { version: debian_version(value)?, suite: fields.read("suite", package_word)? }
        }
    };
    let has_history = matches!(kind, "git" | "tree");
    Ok(Build {
        code,
        patches: fields.list("patches", |node| patch(node, has_history))?,
        fixups: fields.list("fixups", |node| patch(node, has_history))?,
        config: fields.list("config", config)?.concat(),
        compiler: fields.read("compiler", compiler)?.unwrap_or_else(|| COMPILER.into()),
        bzimage: false,
    })
}

/// As git sees it: a URL, or `host:path` with no slash before the colon.
fn is_remote(text: &str) -> bool {
    !text.starts_with('-') && text.split_once(':').is_some_and(|(before, _)| !before.contains('/'))
}

fn revision(node: &Node) -> Result<String> {
    let text = node.text()?.trim();
    let sound = !text.is_empty()
        && !text.starts_with(['-', '+'])
        && !text.contains(['\n', ':'])
        && !text.contains("..");
    sound.then(|| text.to_owned()).ok_or_else(|| node.unusable("name one commit: a branch, a tag or a hash"))
}

/// make hands this to a shell.
fn compiler(node: &Node) -> Result<String> {
    let text = if node.text()?.contains('/') {
        node.path()?.to_string_lossy().into_owned()
    } else {
        node.text()?.to_owned()
    };
    let plain = !text.starts_with('-')
        && !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c));
    plain
        .then_some(text)
        .ok_or_else(|| node.unusable("name one program, such as gcc-12 or clang, or write `llvm`"))
}

fn patch(node: &Node, has_history: bool) -> Result<PatchSource> {
    if node.as_map().is_none() {
        return location(node, None).map(PatchSource::File);
    }
    let fields = Fields::of(node, "a patch", &["url", "sha256", "cherry-pick", "revert"])?;
    match ["url", "cherry-pick", "revert"].map(|key| fields.get(key)) {
        [Some(url), None, None] => location(url, fields.get("sha256")).map(PatchSource::File),
        [None, Some(_), None] | [None, None, Some(_)] if !has_history => {
            Err(node
                .fault("this source has no commits", "use `git:` as the source, or give the patch as a file"))
        }
        [None, Some(commit), None] => revision(commit).map(PatchSource::CherryPick),
        [None, None, Some(commit)] => revision(commit).map(PatchSource::Revert),
        _ => {
            Err(node
                .fault("a patch is one thing", "give a path, or one of `url`, `cherry-pick` and `revert`"))
        }
    }
}

fn config(node: &Node) -> Result<Vec<ConfigItem>> {
    let option = |name: &str, value: &str| {
        let name = name.trim().trim_start_matches("CONFIG_");
        let sound = !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !value.contains('\n');
        let option = sound.then(|| ConfigItem::Option(name.to_owned(), value.trim().to_owned()));
        option.ok_or_else(|| {
            node.unusable("write an option as CONFIG_NAME=y, or =m, =n, a number or a \"string\"")
        })
    };
    if let Some(entries) = node.as_map() {
        return entries.iter().map(|entry| option(&entry.key, entry.value.text()?)).collect();
    }
    Ok(vec![match node.text()? {
        name @ ("base" | "defconfig" | "debug" | "passthrough") => ConfigItem::Stock(name.to_owned()),
        text => match text.split_once('=') {
            Some((name, value)) if !name.contains('/') => option(name, value)?,
            _ if text.starts_with("CONFIG_") => {
                return Err(node.unusable(format!("give it a value, as in {text}=y")));
            }
            _ => ConfigItem::File(node.path()?),
        },
    }])
}
