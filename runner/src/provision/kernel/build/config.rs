//! A build's `.config`: where it starts, what goes on top, and the check that Kconfig kept it all.

use super::make::{Failed, Make};
use super::patches::Patch;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::ConfigItem;
use kmatrix_core::units::MIB;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

const ESSENTIAL: &str = include_str!("../../../../../kernels/config/essential.config");
const BASE: &str = include_str!("../../../../../kernels/config/base.config");
const DEBUG: &str = include_str!("../../../../../kernels/config/debug.config");
const PASSTHROUGH: &str = include_str!("../../../../../kernels/config/passthrough.config");
const APPLIANCE: &str = include_str!("../../../../../kernels/config/appliance.config");
/// In a fragment, the options after this line are set only where the kernel has them.
const OPTIONAL: &str = "# kmatrix: optional";

#[derive(Debug, Serialize)]
enum Start {
    Base,
    Defconfig,
    /// The options of the user's whole config.
    Own(BTreeMap<String, String>),
}

#[derive(Debug, Clone, PartialEq, Serialize)]
struct Wish {
    name: String,
    /// `n` for "is not set".
    value: String,
    required: bool,
    /// kmatrix's own wishes are met by a module too.
    #[serde(skip)]
    is_stock: bool,
    #[serde(skip)]
    from: String,
}

impl Wish {
    fn line(&self) -> String {
        line(&self.name, &self.value)
    }
}

fn line(name: &str, value: &str) -> String {
    if value == "n" { format!("# CONFIG_{name} is not set\n") } else { format!("CONFIG_{name}={value}\n") }
}

#[derive(Debug, Serialize)]
pub struct Config {
    start: Start,
    /// kmatrix's own, which yield to the user's.
    ours: Vec<Wish>,
    theirs: Vec<Wish>,
}

fn option(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    match line.strip_prefix("# CONFIG_") {
        Some(rest) => Some((rest.strip_suffix(" is not set")?, "n")),
        None => {
            line.strip_prefix("CONFIG_")?.split_once('=').map(|(name, value)| (name.trim(), value.trim()))
        }
    }
}

/// A config's options by name, without `CONFIG_`.
pub fn options(text: &str) -> BTreeMap<String, String> {
    text.lines().filter_map(option).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn fragment(text: &str, from: &str, is_stock: bool) -> Result<Vec<Wish>> {
    let (mut wishes, mut required) = (Vec::new(), true);
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        required &= line != OPTIONAL;
        match option(line) {
            Some((name, value)) => wishes.push(Wish {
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
    Ok(wishes)
}

fn read(path: &Path) -> Result<String> {
    let doing = format!("cannot read the config {}", path.display());
    let bytes = std::fs::File::open(path)
        .and_then(|file| crate::provision::archive::decompressed(file, 4 * MIB))
        .or_input(&doing)?;
    kmatrix_core::text::decode(&bytes).or_input(doing)
}

/// Kconfig says this at the top of what it writes.
const GENERATED: &str = "Automatically generated";

fn is_whole(path: &Path, text: &str) -> bool {
    path.to_string_lossy().ends_with("defconfig") || text.lines().take(5).any(|line| line.contains(GENERATED))
}

/// Whether one of the items is a starting point, as opposed to options on top of one.
pub fn names_whole_config(items: &[ConfigItem]) -> bool {
    items.iter().any(|item| match item {
        ConfigItem::Stock(name) => name == "base" || name == "defconfig",
        ConfigItem::File(path) => read(path).is_ok_and(|text| is_whole(path, &text)),
        ConfigItem::Option(..) => false,
    })
}

/// A whole config or a fragment, with its options in the file's order.
pub struct ConfigFile {
    pub is_whole: bool,
    pub options: Vec<(String, String)>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read(path)?;
        let wishes = fragment(&text, &path.to_string_lossy(), false)?;
        Ok(Self {
            is_whole: is_whole(path, &text),
            options: wishes.into_iter().map(|wish| (wish.name, wish.value)).collect(),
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

impl Config {
    /// `own` is the starting point unless the items name another.
    pub fn of(items: &[ConfigItem], own: Option<&Path>) -> Result<Self> {
        let (mut starts, mut theirs) = (Vec::new(), Vec::new());
        for item in items {
            match item {
                ConfigItem::Stock(name) if name == "base" => starts.push(Start::Base),
                ConfigItem::Stock(name) if name == "defconfig" => starts.push(Start::Defconfig),
                ConfigItem::Stock(name) => {
                    theirs.extend(fragment(if name == "debug" { DEBUG } else { PASSTHROUGH }, name, true)?)
                }
                ConfigItem::Option(name, value) => {
                    theirs.extend(fragment(&line(name, value), "the matrix", false)?)
                }
                ConfigItem::File(path) => {
                    let (text, name) = (read(path)?, path.to_string_lossy());
                    match is_whole(path, &text) {
                        true => starts.push(Start::Own(options(&text))),
                        false => theirs.extend(fragment(&text, &name, false)?),
                    }
                }
            }
        }
        if starts.len() > 1 {
            return Err(Error::Input(
                "`config` names two whole configs; keep one, and make the other a fragment".into(),
            ));
        }
        let start = match (starts.pop(), own) {
            (Some(start), _) => start,
            (None, Some(path)) => Start::Own(options(&read(path)?)),
            (None, None) => Start::Base,
        };
        let mut ours = fragment(ESSENTIAL, "kmatrix's essentials", true)?;
        if matches!(start, Start::Base) {
            ours.extend(fragment(BASE, "the base config", true)?);
        }
        Ok(Self { start, ours, theirs })
    }

    /// With what it takes to be started by kexec on a real machine.
    pub fn for_appliance(mut self) -> Result<Self> {
        self.ours.extend(
            [fragment(APPLIANCE, "an appliance's needs", true)?, fragment(PASSTHROUGH, "passthrough", true)?]
                .concat(),
        );
        Ok(self)
    }

    /// Writes `dot_config`, and has Kconfig complete it. `defines` says whether the source has an option.
    pub fn generate(
        &self,
        make: &Make,
        dot_config: &Path,
        defines: &dyn Fn(&str) -> Result<bool>,
    ) -> Result<Result<(), Failed>> {
        let write = |path: &Path, text: String| {
            std::fs::write(path, text).or_host(format_args!("cannot write {}", path.display()))
        };
        let current = || {
            std::fs::read_to_string(dot_config)
                .map(|text| options(&text))
                .or_input("the build made no .config")
        };
        let made = match &self.start {
            Start::Base => {
                let seed = dot_config.with_file_name("kmatrix.config");
                write(&seed, self.ours.iter().map(Wish::line).collect())?;
                make.run(&["allnoconfig", &format!("KCONFIG_ALLCONFIG={}", seed.display())])?
            }
            Start::Defconfig => make.run(&["defconfig"])?,
            Start::Own(_) => Ok(()),
        };
        if made.is_err() {
            return Ok(made);
        }
        let mut start = if let Start::Own(options) = &self.start { options.clone() } else { current()? };
        let is_on = |name: &str| start.get(name).is_some_and(|value| value == "y" || value == "m");
        let mut wishes: Vec<&Wish> =
            self.ours.iter().filter(|wish| wish.value != "y" || !is_on(&wish.name)).collect();
        wishes.extend(&self.theirs);
        // Among the members of a choice, the last one in the file wins.
        start.retain(|name, _| wishes.iter().all(|wish| wish.name != *name));
        write(
            dot_config,
            start
                .iter()
                .map(|(name, value)| line(name, value))
                .chain(wishes.iter().map(|wish| wish.line()))
                .collect(),
        )?;
        if let Err(failed) = make.run(&["olddefconfig"])? {
            return Ok(Err(failed));
        }
        self.check(&current()?, defines).map(Ok)
    }

    /// Those of `wishes` that were not met, in words. Only the last wish for an option counts.
    fn unmet<'a>(&self, wishes: &'a [Wish], result: &BTreeMap<String, String>) -> Vec<String> {
        let is_last = |wish: &'a Wish| {
            self.theirs
                .iter()
                .rfind(|later| later.name == wish.name)
                .is_none_or(|last| std::ptr::eq(last, wish))
        };
        let complaint = |wish: &Wish| {
            let found = result.get(&wish.name).map_or("n", String::as_str);
            let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
            let met = found == wish.value
                || (wish.is_stock && found == "m")
                || number(found).is_some_and(|found| Some(found) == number(&wish.value));
            let became = if found == "n" { "dropped".to_owned() } else { format!("changed to {found}") };
            (!met).then(|| format!("CONFIG_{}={} (from {}) was {became}", wish.name, wish.value, wish.from))
        };
        wishes.iter().filter(|wish| wish.required && is_last(wish)).filter_map(complaint).collect()
    }

    /// Kconfig drops an option that it does not know, or whose dependencies are not met, and says nothing.
    fn check(&self, result: &BTreeMap<String, String>, defines: &dyn Fn(&str) -> Result<bool>) -> Result<()> {
        let mut unmet = self.unmet(&self.theirs, result);
        let turned_off = || self.theirs.iter().filter(|wish| wish.value == "n");
        // Who turns something off takes what depends on it along, and is only warned of that.
        if turned_off().next().is_none() {
            unmet.extend(self.unmet(&self.ours, result));
        }
        for wish in turned_off().filter(|wish| wish.required && !result.contains_key(&wish.name)) {
            unmet.extend(
                (!defines(&wish.name)?)
                    .then(|| format!("CONFIG_{}=n (from {}) had nothing to turn off", wish.name, wish.from)),
            );
        }
        match unmet.join("; ") {
            none if none.is_empty() => Ok(()),
            list => Err(Error::Input(format!(
                "after olddefconfig, {list}. This version has no such option, or it depends on another that `config` must set too"
            ))),
        }
    }

    /// What the finished config lacks that its user may be counting on.
    pub fn doubts(&self, result: &BTreeMap<String, String>, patches: &[Patch]) -> Vec<String> {
        let is_lost = |name: &str| {
            result.get(name).is_none_or(|value| value == "n")
                && self.theirs.iter().all(|wish| wish.name != name)
        };
        let mut doubts = self.unmet(&self.ours, result);
        if let Start::Own(own) = &self.start {
            // A config from another version always loses some, so only those about NFS are named.
            let about_nfs = own.iter().filter(|(name, value)| {
                ["NFS", "SUNRPC", "LOCKD_"].iter().any(|part| name.starts_with(part)) && *value != "n"
            });
            doubts.extend(
                about_nfs
                    .filter(|(name, _)| is_lost(name))
                    .map(|(name, _)| format!("CONFIG_{name} of the starting config was dropped")),
            );
        }
        for patch in patches {
            let diff = String::from_utf8_lossy(&patch.diff);
            let added = diff
                .lines()
                .filter_map(|line| line.strip_prefix("+config ").or(line.strip_prefix("+menuconfig ")))
                .map(str::trim);
            doubts.extend(added.filter(|name| is_lost(name)).map(|name| {
                format!("a patch adds CONFIG_{name}, which is off; give it a value in `config`")
            }));
        }
        doubts
    }
}
