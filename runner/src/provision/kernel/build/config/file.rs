//! Reads and writes config files: whole ones, and fragments that go on top of one.

use crate::provision::archive;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Code, ConfigItem, KernelSource};
use kmatrix_core::units::MIB;
use kmatrix_core::{kconfig, text};
use serde::Serialize;
use std::path::Path;

/// In a fragment, the options after this line are set only where the kernel has them.
const OPTIONAL: &str = "# kmatrix: optional";

/// An option with the value that it is to have.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Setting {
    pub name: String,
    /// `n` for "is not set".
    pub value: String,
    /// Whether it is an error if Kconfig drops it.
    pub required: bool,
    /// kmatrix's own settings are met by a module too.
    #[serde(skip)]
    pub is_stock: bool,
    /// Where it was asked for, in words.
    #[serde(skip)]
    pub from: String,
}

pub fn line(name: &str, value: &str) -> String {
    if value == "n" { format!("# CONFIG_{name} is not set\n") } else { format!("CONFIG_{name}={value}\n") }
}

/// The settings in the text of a fragment. `from` names it in messages.
pub fn fragment(text: &str, from: &str, is_stock: bool) -> Result<Vec<Setting>> {
    let (mut settings, mut required) = (Vec::new(), true);
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        required &= line != OPTIONAL;
        match kconfig::option(line) {
            Some((name, value)) => settings.push(Setting {
                name: name.into(),
                value: value.into(),
                required,
                is_stock,
                from: from.into(),
            }),
            None if line.is_empty() || line.starts_with('#') => {}
            None => {
                return Err(Error::Input(format!(
                    "{from}:{number}: `{line:.60}` is not an option; write CONFIG_NAME=value"
                )));
            }
        }
    }
    Ok(settings)
}

/// The text of a config, which may be compressed, as `/proc/config.gz` is.
pub fn read(path: &Path) -> Result<String> {
    let doing = format!("cannot read the config {}", path.display());
    let bytes =
        std::fs::File::open(path).and_then(|file| archive::decompressed(file, 4 * MIB)).or_input(&doing)?;
    text::decode(&bytes).or_input(doing)
}

/// Kconfig says this at the top of what it writes.
const GENERATED: &str = "Automatically generated";

pub fn is_whole(path: &Path, text: &str) -> bool {
    path.to_string_lossy().ends_with("defconfig") || text.lines().take(5).any(|line| line.contains(GENERATED))
}

/// Whether one of the items is a starting point, as opposed to options on top of one.
pub fn names_whole_config(items: &[ConfigItem]) -> bool {
    items.iter().any(|item| match item {
        ConfigItem::Stock(name) => ["base", "distro", "defconfig"].contains(&name.as_str()),
        ConfigItem::File(path) => read(path).is_ok_and(|text| is_whole(path, &text)),
        ConfigItem::Option(..) => false,
    })
}

pub const BASE_LACKS: &str =
    "The kernels had the base config, which has no transparent huge pages, memory cgroups or mitigations.";

pub fn has_base_config(source: &KernelSource) -> bool {
    let KernelSource::Build(build) = source else { return false };
    let has_own = matches!(&build.code, Code::Tree(folder) if folder.join(".config").is_file());
    build.config.contains(&ConfigItem::Stock("base".into()))
        || !(has_own || names_whole_config(&build.config))
}

/// A whole config or a fragment, with its options in the file's order.
pub struct ConfigFile {
    pub is_whole: bool,
    pub options: Vec<(String, String)>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read(path)?;
        let settings = fragment(&text, &path.to_string_lossy(), false)?;
        Ok(Self {
            is_whole: is_whole(path, &text),
            options: settings.into_iter().map(|setting| (setting.name, setting.value)).collect(),
        })
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// As a file in which an option that Kconfig drops is no error.
    pub fn lenient_text(&self) -> String {
        let head = if self.is_whole { format!("# {GENERATED}\n") } else { format!("{OPTIONAL}\n") };
        std::iter::once(head).chain(self.options.iter().map(|(name, value)| line(name, value))).collect()
    }
}
