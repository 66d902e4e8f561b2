//! The `kernels` section: where each named kernel comes from.

use super::Tag;
use super::build::{Build, BuildKeys, Code, CommitName};
use super::location::{Location, Sha256, location};
use crate::text::one_line;
use crate::text::secrets::hide;
use crate::yaml::{
    self, Deferred, Fault, FilePath, MapEntry, Parsed, Placed, Result, Scalar, SourceText, Value, Word,
    YamlNode, names_of,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

const STOCK: &str = include_str!("../../../../kernels/stock.yaml");
const USUAL_FLAVOUR: &str = "amd64";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KernelKeys {
    /// Debian's kernel of a series such as 6.12, or of a version such as 6.1.176-1.
    debian: Option<Parsed<DebianVersion>>,
    /// The Debian suite to look in, such as bookworm. For debian and debian_source.
    suite: Option<Parsed<Word>>,
    /// Debian's flavour, such as cloud-amd64. By default amd64. For debian.
    flavour: Option<Parsed<Word>>,
    /// Ubuntu's build of a mainline tag, such as v6.8, v6.8.3 or v6.9-rc2.
    mainline: Option<Parsed<Tag>>,
    /// A .deb or .rpm as a file or a URL, or a list of them.
    package: Option<Placed<Vec<FilePath>>>,
    /// The hash of the package, image or tarball. A URL needs one. A list of packages takes a list.
    sha256: Option<Deferred<Vec<Parsed<Sha256>>>>,
    /// A bzImage, or a vmlinux built with CONFIG_PVH=y, as a file or a URL.
    image: Option<FilePath>,
    /// A folder with the image's modules.
    modules: Option<FilePath>,
    /// Write true for the kernel that the host is running.
    host: Placed<bool>,
    /// A repository to build from, as a folder or a URL.
    git: Option<FilePath>,
    /// The branch, tag or hash to build. By default HEAD. For git.
    r#ref: Option<Parsed<CommitName>>,
    /// A source archive to build from, as a file or a URL.
    tarball: Option<FilePath>,
    /// A source or build folder to build as it is now, with its .config.
    tree: Option<FilePath>,
    /// Builds Debian's source of a series or a version.
    debian_source: Option<Parsed<DebianVersion>>,
    #[serde(rename = "..")]
    #[schemars(flatten)]
    build: BuildKeys,
}

/// A key that says where a kernel comes from.
struct SourceKey {
    key: &'static str,
    /// The keys that may stand beside it.
    takes: &'static [&'static str],
    /// Whether those of [`BuildKeys`] may too.
    is_built: bool,
}

const SOURCES: [SourceKey; 9] = [
    SourceKey { key: "debian", takes: &["suite", "flavour"], is_built: false },
    SourceKey { key: "mainline", takes: &[], is_built: false },
    SourceKey { key: "package", takes: &["sha256"], is_built: false },
    SourceKey { key: "image", takes: &["sha256", "modules"], is_built: false },
    SourceKey { key: "host", takes: &[], is_built: false },
    SourceKey { key: "git", takes: &["ref"], is_built: true },
    SourceKey { key: "tarball", takes: &["sha256"], is_built: true },
    SourceKey { key: "tree", takes: &[], is_built: true },
    SourceKey { key: "debian_source", takes: &["suite"], is_built: true },
];

pub fn is_key(key: &str) -> bool {
    names_of::<KernelKeys>().contains(&key) || names_of::<BuildKeys>().contains(&key)
}

pub fn source(definition: &YamlNode) -> Result<KernelSource> {
    let keys: KernelKeys = yaml::read(definition, "a kernel")?;
    check_one_source(definition)?;
    keys.resolve().map_err(|fault| fault.or_at(&definition.place))
}

fn not_one_source() -> Fault {
    let fix = format!("give one of: {}", SOURCES.map(|source| source.key).join(", "));
    Fault::new("a kernel has exactly one source", fix)
}

fn check_one_source(definition: &YamlNode) -> Result<()> {
    let mut given = SOURCES.iter().filter(|source| definition.get(source.key).is_some());
    let (Some(source), None) = (given.next(), given.next()) else {
        return Err(not_one_source().or_at(&definition.place));
    };
    for entry in definition.entries("a kernel")?.iter().filter(|entry| !entry.value.is_null()) {
        let key = entry.key.as_str();
        let fits = key == source.key
            || source.takes.contains(&key)
            || source.is_built && names_of::<BuildKeys>().contains(&key);
        if !fits {
            let what = format!("`{key}` does not go with `{}`", source.key);
            return Err(entry.value.fault(what, "remove it, or use a source that takes it"));
        }
    }
    Ok(())
}

impl KernelKeys {
    fn resolve(&self) -> Result<KernelSource> {
        if let Some(Parsed(DebianVersion(version))) = &self.debian {
            let flavour = self.flavour.as_ref().map_or(USUAL_FLAVOUR, |Parsed(Word(flavour))| flavour);
            let kernel =
                DebianKernel { version: version.clone(), suite: self.suite(), flavour: flavour.into() };
            Ok(KernelSource::Debian(kernel))
        } else if let Some(Parsed(tag)) = self.mainline {
            Ok(KernelSource::Mainline(tag))
        } else if let Some(files) = &self.package {
            self.packages(files).map(KernelSource::Package)
        } else if let Some(image) = &self.image {
            let modules = self.modules.as_ref().map(FilePath::absolute).transpose()?;
            Ok(KernelSource::Image { image: location(image, self.only_hash()?)?, modules })
        } else if *self.host {
            Ok(KernelSource::Host)
        } else if self.host.is_given() {
            Err(self.host.unusable("write `host: true`, or give another source"))
        } else {
            self.build.resolve(self.code()?).map(KernelSource::Build)
        }
    }

    fn code(&self) -> Result<Code> {
        if let Some(repository) = &self.git {
            let rev = self.r#ref.as_ref().map_or("HEAD", |Parsed(CommitName(rev))| rev).to_owned();
            Ok(match is_remote(&repository.text) {
                true => Code::RemoteGit { url: repository.text.clone(), rev },
                false => Code::Git { repository: repository.absolute()?, rev },
            })
        } else if let Some(tarball) = &self.tarball {
            location(tarball, self.only_hash()?).map(Code::Tarball)
        } else if let Some(tree) = &self.tree {
            tree.absolute().map(Code::Tree)
        } else if let Some(Parsed(DebianVersion(version))) = &self.debian_source {
            Ok(Code::DebianSource { version: version.clone(), suite: self.suite() })
        } else {
            Err(not_one_source())
        }
    }

    fn suite(&self) -> Option<String> {
        self.suite.as_ref().map(|Parsed(Word(suite))| suite.clone())
    }

    /// For a source that is one file, where a list of hashes is a mistake.
    fn only_hash(&self) -> Result<Option<Sha256>> {
        let Some(typed) = &self.sha256 else { return Ok(None) };
        yaml::read(&typed.node, "`sha256`").map(|Parsed(hash)| Some(hash))
    }

    fn packages(&self, files: &Placed<Vec<FilePath>>) -> Result<Vec<Location>> {
        let hashes = self.sha256.as_ref().map(Deferred::read).transpose()?.unwrap_or_default();
        if files.is_empty() || (!hashes.is_empty() && hashes.len() != files.len()) {
            let what = "the packages and their hashes do not pair up";
            return Err(files.fault(what, "give one `sha256` for each file"));
        }
        let mut hashes = hashes.into_iter().map(|Parsed(hash)| hash);
        files.iter().map(|file| location(file, hashes.next())).collect()
    }
}

/// As git sees it: a URL, or `host:path` with no slash before the colon.
fn is_remote(text: &str) -> bool {
    !text.starts_with('-') && text.split_once(':').is_some_and(|(before, _)| !before.contains('/'))
}

struct DebianVersion(String);

impl FromStr for DebianVersion {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let Word(version) = text.parse()?;
        let mut numbers = version.split(['.', '-', '+', '~']).map(str::parse::<u32>);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(_)), Some(Ok(_))) => Ok(Self(version)),
            _ => Err("give a series such as 6.12, or a version such as 6.1.176-1".into()),
        }
    }
}

impl Scalar for DebianVersion {}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelSpec {
    pub name: String,
    pub source: KernelSource,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KernelSource {
    Debian(DebianKernel),
    /// Ubuntu's build of it.
    Mainline(Tag),
    /// Several where the image and the modules are packaged apart.
    Package(Vec<Location>),
    Image {
        image: Location,
        modules: Option<PathBuf>,
    },
    Host,
    Build(Build),
}

impl KernelSpec {
    /// A name such as `debian-6.12.43` needs no definition.
    pub fn implied_by(name: &str) -> Option<Self> {
        let DebianVersion(version) = name.strip_prefix("debian-")?.parse().ok()?;
        let kernel = DebianKernel { version, suite: None, flavour: USUAL_FLAVOUR.into() };
        Some(Self { name: name.into(), source: KernelSource::Debian(kernel) })
    }

    /// kexec and UEFI take only a bzImage, which a build makes only when asked.
    pub fn for_kexec(mut self) -> Self {
        if let KernelSource::Build(build) = &mut self.source {
            build.bzimage = true;
        }
        self
    }

    /// Gives a kernel that is built one of the fragments in `kernels/config`.
    pub fn add_fragment(&mut self, name: &str) {
        let fragment = super::ConfigItem::Stock(name.into());
        if let KernelSource::Build(build) = &mut self.source
            && !build.config.contains(&fragment)
        {
            // It goes first, so that the user's own options win.
            build.config.insert(0, fragment);
        }
    }
}

impl fmt::Display for KernelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Debian(kernel) => write!(f, "Debian's {} for {}", kernel.version, kernel.flavour),
            Self::Mainline(tag) => write!(f, "Ubuntu's build of {tag}"),
            Self::Package(files) => {
                f.write_str(&files.iter().map(Location::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Image { image, .. } => image.fmt(f),
            Self::Host => f.write_str("the host's own"),
            Self::Build(build) => match &build.code {
                Code::Git { repository, rev } => write!(f, "built from {} at {rev}", repository.display()),
                Code::RemoteGit { url, rev } => {
                    write!(f, "built from {} at {rev}", hide(url))
                }
                Code::Tarball(file) => write!(f, "built from {file}"),
                Code::Tree(folder) => write!(f, "built from the tree {}", folder.display()),
                Code::DebianSource { version, .. } => write!(f, "built from Debian's source of {version}"),
            },
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DebianKernel {
    /// A series, or the start of a package version or kernel release.
    pub version: String,
    pub suite: Option<String>,
    pub flavour: String,
}

fn stock() -> Result<YamlNode> {
    yaml::parse(SourceText { name: "kernels/stock.yaml".into(), folder: PathBuf::new(), text: STOCK.into() })
}

pub fn stock_names() -> Vec<String> {
    let stock = stock().expect("the stock kernels are part of the program");
    stock.as_map().unwrap_or_default().iter().map(|entry| entry.key.clone()).collect()
}

/// The matrix's own kernels, and the stock ones whose names it does not take.
pub fn with_stock(own: Option<&YamlNode>) -> Result<YamlNode> {
    let stock = stock()?;
    let mut entries = own.map_or(Ok(&[][..]), |own| own.entries("`kernels`"))?.to_vec();
    let free = stock
        .entries("`kernels`")?
        .iter()
        .filter(|entry| own.is_none_or(|own| own.get(&entry.key).is_none()));
    entries.retain(|entry| !entry.value.is_null());
    entries.extend(free.cloned());
    Ok(YamlNode::new(Value::Map(entries), &stock.place))
}

/// The name that the kernel under this key has in a plan.
pub fn shown_name(key: &str) -> String {
    one_line(&hide(key))
}

/// The kernel that `client.kernel` or `server.kernel` names, or spells out in place.
pub fn choose(chosen: &YamlNode, kernels: &YamlNode) -> Result<KernelSpec> {
    let name = one_line(&chosen.hidden().to_string());
    if chosen.as_map().is_some() {
        return Ok(KernelSpec { name, source: source(chosen)? });
    }
    chosen.text()?;
    let is_meant = |entry: &&MapEntry| shown_name(&entry.key) == name && !entry.value.is_null();
    let Some(definition) = kernels.entries("`kernels`")?.iter().find(is_meant) else {
        let names: Vec<&str> = kernels.entries("`kernels`")?.iter().map(|entry| entry.key.as_str()).collect();
        let fix = format!("add it under `kernels`, or use one of: {}", names.join(", "));
        let unknown = || chosen.fault(format!("no kernel is named `{name}`"), fix);
        return KernelSpec::implied_by(&name).ok_or_else(unknown);
    };
    Ok(KernelSpec { name, source: source(&definition.value)? })
}
