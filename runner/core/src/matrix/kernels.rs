//! The `kernels` section: where each named kernel comes from.

use super::build::{self, Build, Code};
use super::fields::Fields;
use super::tree::{Node, Result, Source, Value};
use super::yaml;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;

const STOCK: &str = include_str!("../../../../kernels/stock.yaml");

/// Each source's own key, and the keys that may stand beside it.
const SOURCES: &[(&str, &[&str])] = &[
    ("debian", &["suite", "flavour"]),
    ("package", &["sha256"]),
    ("image", &["sha256", "modules"]),
    ("host", &[]),
    ("git", &["ref", "patches", "fixups", "config", "compiler"]),
    ("tarball", &["sha256", "patches", "fixups", "config", "compiler"]),
    ("tree", &["patches", "fixups", "config", "compiler"]),
    ("debian_source", &["suite", "patches", "fixups", "config", "compiler"]),
];

fn keys() -> impl Iterator<Item = &'static str> {
    SOURCES.iter().flat_map(|(source, others)| std::iter::once(source).chain(*others)).copied()
}

pub fn is_key(key: &str) -> bool {
    keys().any(|known| known == key)
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelSpec {
    pub name: String,
    pub source: KernelSource,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KernelSource {
    Debian(DebianKernel),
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
    /// kexec and UEFI take only a bzImage, which a build makes only when asked.
    pub fn for_kexec(mut self) -> Self {
        if let KernelSource::Build(build) = &mut self.source {
            build.bzimage = true;
        }
        self
    }
}

impl fmt::Display for KernelSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Debian(kernel) => write!(f, "Debian's {} for {}", kernel.version, kernel.flavour),
            Self::Package(files) => {
                f.write_str(&files.iter().map(Location::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Image { image, .. } => image.fmt(f),
            Self::Host => f.write_str("the host's own"),
            Self::Build(build) => match &build.code {
                Code::Git { repository, rev } => write!(f, "built from {} at {rev}", repository.display()),
                Code::RemoteGit { url, rev } => {
                    write!(f, "built from {} at {rev}", crate::text::without_password(url))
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

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Location {
    Path { path: PathBuf, sha256: Option<String> },
    Url { url: String, sha256: String },
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path { path, .. } => path.display().fmt(f),
            Self::Url { url, .. } => f.write_str(&crate::text::without_password(url)),
        }
    }
}

pub fn stock() -> Result<Node> {
    yaml::parse(Source { name: "kernels/stock.yaml".into(), folder: PathBuf::new(), text: STOCK.into() })
}

/// The matrix's own kernels, and the stock ones whose names it does not take.
pub fn with_stock(own: Option<&Node>) -> Result<Node> {
    let stock = stock()?;
    let mut entries = own.map_or(Ok(&[][..]), |own| own.entries("`kernels`"))?.to_vec();
    let free = stock
        .entries("`kernels`")?
        .iter()
        .filter(|entry| own.is_none_or(|own| own.get(&entry.key).is_none()));
    entries.retain(|entry| !entry.value.is_null());
    entries.extend(free.cloned());
    Ok(Node::new(Value::Map(entries), &stock.place))
}

/// The kernel that `client.kernel` or `server.kernel` names, or spells out in place.
pub fn choose(chosen: &Node, kernels: &Node) -> Result<KernelSpec> {
    let name = chosen.to_string();
    if chosen.as_map().is_some() {
        return Ok(KernelSpec { name, source: source(chosen)? });
    }
    let Some(definition) = kernels.get(chosen.text()?) else {
        let names: Vec<&str> = kernels.entries("`kernels`")?.iter().map(|entry| entry.key.as_str()).collect();
        let fix = format!("add it under `kernels`, or use one of: {}", names.join(", "));
        return Err(chosen.fault(format!("no kernel is named `{name}`"), fix));
    };
    Ok(KernelSpec { name, source: source(definition)? })
}

pub fn source(definition: &Node) -> Result<KernelSource> {
    let mut known: Vec<&str> = keys().collect();
    known.sort_unstable();
    known.dedup();
    let fields = Fields::of(definition, "a kernel", &known)?;
    let given: Vec<_> = SOURCES.iter().filter(|(key, _)| fields.get(key).is_some()).collect();
    let [(kind, others)] = given[..] else {
        let kinds: Vec<&str> = SOURCES.iter().map(|(key, _)| *key).collect();
        return Err(
            definition.fault("a kernel has exactly one source", format!("give one of: {}", kinds.join(", ")))
        );
    };
    let stray = known
        .iter()
        .filter(|key| *key != kind && !others.contains(key))
        .find(|key| fields.get(key).is_some());
    if let Some(key) = stray {
        return Err(fields.at(key).fault(
            format!("`{key}` does not go with `{kind}`"),
            "remove it, or use a source that takes it",
        ));
    }
    let value = fields.at(kind);
    Ok(match *kind {
        "debian" => KernelSource::Debian(DebianKernel {
            version: debian_version(value)?,
            suite: fields.read("suite", package_word)?,
            flavour: fields.read("flavour", package_word)?.unwrap_or_else(|| "amd64".into()),
        }),
        "package" => {
            let hashes = fields.get("sha256").map_or(&[][..], Node::items);
            if value.items().is_empty() || (!hashes.is_empty() && hashes.len() != value.items().len()) {
                return Err(value.fault(
                    "the packages and their hashes do not pair up",
                    "give one `sha256` for each file",
                ));
            }
            let each =
                value.items().iter().enumerate().map(|(index, file)| location(file, hashes.get(index)));
            KernelSource::Package(each.collect::<Result<_>>()?)
        }
        "image" => KernelSource::Image {
            image: location(value, fields.get("sha256"))?,
            modules: fields.read("modules", Node::path)?,
        },
        "host" if value.flag()? => KernelSource::Host,
        "host" => return Err(value.unusable("write `host: true`, or give another source")),
        _ => KernelSource::Build(build::build(kind, &fields)?),
    })
}

pub fn debian_version(node: &Node) -> Result<String> {
    let version = package_word(node)?;
    let mut numbers = version.split(['.', '-', '+', '~']).map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(_)), Some(Ok(_))) => Ok(version),
        _ => Err(node.unusable("give a series such as 6.12, or a version such as 6.1.176-1")),
    }
}

/// These words end up in URLs.
pub fn package_word(node: &Node) -> Result<String> {
    let text = node.text()?.trim();
    let plain = text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".+-~".contains(c));
    plain.then(|| text.to_owned()).ok_or_else(|| node.unusable("use only letters, digits and . + - ~"))
}

pub fn location(file: &Node, sha256: Option<&Node>) -> Result<Location> {
    let hash = |node: &Node| {
        let text = node.text()?.trim().to_lowercase();
        let sound = text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit());
        sound.then_some(text).ok_or_else(|| node.unusable("give the 64 hex digits that sha256sum prints"))
    };
    let sha256 = sha256.map(hash).transpose()?;
    let text = file.text()?;
    if !text.starts_with("http://") && !text.starts_with("https://") {
        return Ok(Location::Path { path: file.path()?, sha256 });
    }
    let sha256 = sha256.ok_or_else(|| {
        file.fault("a URL needs a hash", "add `sha256:` beside it; for a patch, write { url: …, sha256: … }")
    })?;
    Ok(Location::Url { url: text.to_owned(), sha256 })
}
