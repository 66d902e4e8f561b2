//! The keys of a kernel that is built from source.

use super::location::{Location, Sha256, location};
use crate::yaml::{self, Deferred, FilePath, Parsed, Result, Scalar, ValueOrMap, YamlNode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

/// The one that a kernel has unless it names another.
const COMPILER: &str = "gcc";
pub(super) const STOCK_CONFIGS: [&str; 6] =
    ["base", "distro", "defconfig", "debug", "passthrough", "tracing"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BuildKeys {
    /// Patches to apply, in order: folders, mboxes, quilt series, diffs or commits.
    patches: Vec<Patch>,
    /// Patches that are applied only if the kernel does not build or boot without them.
    fixups: Vec<Patch>,
    /// A starting config, and then options and fragment files to go on top. Each is a stock config, a file,
    /// CONFIG_NAME=value, or a map of options.
    #[schemars(with = "Vec<ValueOrMap<String, BTreeMap<String, String>>>", extend("examples" = STOCK_CONFIGS))]
    config: Vec<YamlNode>,
    /// A program such as gcc-12, or llvm for LLVM=1. By default gcc.
    #[schemars(extend("examples" = ["clang", "llvm"]))]
    compiler: Option<FilePath>,
}

type Patch = ValueOrMap<FilePath, Deferred<PatchKeys>>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct PatchKeys {
    /// Where to download the patch. It needs sha256.
    url: Option<FilePath>,
    /// The hash of the download.
    sha256: Option<Deferred<Parsed<Sha256>>>,
    /// A commit to apply. For git and tree.
    cherry_pick: Option<Parsed<CommitName>>,
    /// A commit to undo. For git and tree.
    revert: Option<Parsed<CommitName>>,
}

impl BuildKeys {
    pub fn resolve(&self, code: Code) -> Result<Build> {
        let has_history = matches!(code, Code::Git { .. } | Code::RemoteGit { .. } | Code::Tree(_));
        let sources = |patches: &[Patch]| -> Result<Vec<PatchSource>> {
            patches.iter().map(|patch| patch_source(patch, has_history)).collect()
        };
        Ok(Build {
            code,
            patches: sources(&self.patches)?,
            fixups: sources(&self.fixups)?,
            config: self.config.iter().map(config).collect::<Result<Vec<_>>>()?.concat(),
            compiler: self.compiler.as_ref().map_or(Ok(COMPILER.into()), compiler)?,
            bzimage: false,
            layout: None,
        })
    }
}

/// One commit, named so that git cannot take it for an option or a range.
pub struct CommitName(pub String);

impl FromStr for CommitName {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let text = text.trim();
        if text.is_empty()
            || text.starts_with(['-', '+'])
            || text.contains(['\n', ':'])
            || text.contains("..")
        {
            return Err("name one commit: a branch, a tag or a hash".into());
        }
        Ok(Self(text.to_owned()))
    }
}

impl Scalar for CommitName {}

/// make hands this to a shell.
fn compiler(typed: &FilePath) -> Result<String> {
    let text = match typed.text.contains('/') {
        true => typed.absolute()?.to_string_lossy().into_owned(),
        false => typed.text.clone(),
    };
    let is_plain = !text.starts_with('-')
        && !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c));
    if !is_plain {
        return Err(typed.node.unusable("name one program, such as gcc-12 or clang, or write `llvm`"));
    }
    Ok(text)
}

fn patch_source(patch: &Patch, has_history: bool) -> Result<PatchSource> {
    let node = match patch {
        ValueOrMap::Value(file) => return location(file, None).map(PatchSource::File),
        ValueOrMap::Map(keys) => &keys.node,
    };
    let PatchKeys { url, sha256, cherry_pick, revert } = yaml::read(node, "a patch")?;
    match (url, cherry_pick, revert) {
        (Some(url), None, None) => {
            let hash = sha256.as_ref().map(Deferred::read).transpose()?;
            location(&url, hash.map(|Parsed(hash)| hash)).map(PatchSource::File)
        }
        (None, Some(_), None) | (None, None, Some(_)) if !has_history => {
            let fix = "use `git:` as the source, or give the patch as a file";
            Err(node.fault("this source has no commits", fix))
        }
        (None, Some(Parsed(CommitName(commit))), None) => Ok(PatchSource::CherryPick(commit)),
        (None, None, Some(Parsed(CommitName(commit)))) => Ok(PatchSource::Revert(commit)),
        _ => {
            let fix = "give a path, or one of `url`, `cherry-pick` and `revert`";
            Err(node.fault("a patch is one thing", fix))
        }
    }
}

fn config(node: &YamlNode) -> Result<Vec<ConfigItem>> {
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
        name if STOCK_CONFIGS.contains(&name) => ConfigItem::Stock(name.to_owned()),
        text => match text.split_once('=') {
            Some((name, value)) if !name.contains('/') => option(name, value)?,
            _ if text.starts_with("CONFIG_") => {
                return Err(node.unusable(format!("give it a value, as in {text}=y")));
            }
            _ => ConfigItem::File(node.path()?),
        },
    }])
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Build {
    pub code: Code,
    pub patches: Vec<PatchSource>,
    /// Applied only if the kernel does not build or boot without them.
    pub fixups: Vec<PatchSource>,
    pub config: Vec<ConfigItem>,
    pub compiler: String,
    /// Whether a vmlinux alone will not do.
    #[serde(default)]
    pub bzimage: bool,
    /// Set for a second build, whose code is laid out differently for each number. Only a bisection makes these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<u32>,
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
    /// `defconfig`, or the name of a file in `kernels/config`.
    Stock(String),
    File(PathBuf),
    /// A name without `CONFIG_`, and its value.
    Option(String, String),
}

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
            layout: None,
        }
    }

    pub fn has_default_compiler(&self) -> bool {
        self.compiler == COMPILER
    }
}
