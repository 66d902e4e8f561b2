//! What a guest can need, and what `images/` says that takes: modules, config options and packages.

use crate::text::suggestion;
use crate::yaml::Scalar;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::LazyLock;

pub const INITRAMFS: &str = include_str!("../../../images/initramfs.yaml");
pub const TOOLS: &str = include_str!("../../../images/tools.yaml");

/// The entries of `images/initramfs.yaml`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    Control,
    VirtioNet,
    E1000,
    E1000e,
    Ipv6,
    Tools,
    Ext4,
    Xfs,
    Btrfs,
    Kerberos,
    Tls,
    MutualTls,
    Rdma,
    SoftRoce,
    RdmaCards,
    PnfsClient,
    PnfsServer,
    Shaping,
    Bridge,
    Macvlan,
    Server,
    ClientV2,
    ClientV3,
    ClientV4,
    ToolsImage,
    OwnDisks,
    Cards,
}

#[derive(Deserialize)]
struct KernelParts {
    modules: Vec<String>,
    options: Vec<String>,
    since: Option<String>,
}

impl Need {
    fn parts(self) -> &'static KernelParts {
        static ALL: LazyLock<BTreeMap<Need, KernelParts>> =
            LazyLock::new(|| serde_yaml::from_str(INITRAMFS).expect("the recipe is part of the program"));
        &ALL[&self]
    }

    pub fn modules(self) -> &'static [String] {
        &self.parts().modules
    }

    /// What a kernel's config must have for it, without `CONFIG_`.
    pub fn options(self) -> &'static [String] {
        &self.parts().options
    }

    /// The first version of Linux that has it, where kernels in use are older.
    pub fn since(self) -> Option<&'static str> {
        self.parts().since.as_deref()
    }
}

/// The `sets` of `images/tools.yaml`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolSet {
    Shell,
    Fio,
    Ganesha,
    Ext4,
    Xfs,
    Btrfs,
    Kdc,
    Gssproxy,
    Gssd,
    Tlshd,
    Debugging,
    Pynfs,
    Fstests,
    RustPrograms,
    Rsync,
    Git,
    Compiler,
    Python,
    Sqlite,
}

impl ToolSet {
    pub fn packages(self) -> impl Iterator<Item = String> {
        TOOLS_RECIPE.sets[&self].iter().cloned()
    }
}

/// `images/tools.yaml`, whose comments explain each key.
#[derive(Deserialize)]
pub struct ToolsRecipe {
    pub suite: String,
    sets: BTreeMap<ToolSet, Vec<String>>,
    pub skip: Vec<String>,
    pub skip_in_sets: Vec<String>,
    pub omit: Vec<String>,
}

impl ToolsRecipe {
    pub fn has_in_a_set(&self, package: &str) -> bool {
        self.sets.values().flatten().any(|name| name == package)
    }
}

/// A release of Debian that a tools image can be made from, by its code name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release(pub String);

impl Default for Release {
    fn default() -> Self {
        Self(TOOLS_RECIPE.suite.clone())
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const KNOWN: [(&str, &str); 5] =
            [("bullseye", "11"), ("bookworm", "12"), ("trixie", "13"), ("forky", "14"), ("sid", "unstable")];
        let typed = text.trim().to_lowercase();
        let typed = typed.trim_start_matches("debian").trim_start_matches(['-', ' ']);
        let found = KNOWN.iter().find(|(name, other)| [*name, *other].contains(&typed));
        found
            .map(|(name, _)| Self((*name).into()))
            .ok_or_else(|| suggestion(typed, KNOWN.map(|(name, _)| name)))
    }
}

impl Scalar for Release {}

pub static TOOLS_RECIPE: LazyLock<ToolsRecipe> =
    LazyLock::new(|| serde_yaml::from_str(TOOLS).expect("the recipe is part of the program"));
