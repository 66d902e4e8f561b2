//! A build's `.config`: where it starts, and what goes on top.

mod check;
mod file;

pub use file::{ConfigFile, names_whole_config};

use super::make::{BuildFailure, Make};
use file::{Setting, fragment, is_whole, line, read};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::kconfig;
use kmatrix_core::matrix::ConfigItem;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

const ESSENTIAL: &str = include_str!("../../../../../../kernels/config/essential.config");
const BASE: &str = include_str!("../../../../../../kernels/config/base.config");
const PASSTHROUGH: &str = include_str!("../../../../../../kernels/config/passthrough.config");
const APPLIANCE: &str = include_str!("../../../../../../kernels/config/appliance.config");

fn stock_fragment(name: &str) -> Result<&'static str> {
    macro_rules! among {
        ($($name:literal),*) => {
            match name {
                $($name => Ok(include_str!(concat!("../../../../../../kernels/config/", $name, ".config"))),)*
                _ => Err(Error::Input(format!("this version of kmatrix has no stock config `{name}`"))),
            }
        };
    }
    among!("debug", "passthrough", "tracing", "kerberos", "tls", "rdma", "pnfs", "btrfs", "debugfs")
}

#[derive(Debug, Serialize)]
enum StartingPoint {
    Base,
    Defconfig,
    /// The options of the user's whole config.
    Own(BTreeMap<String, String>),
}

/// Serialised, this is part of a kernel's key in the cache, so the serialised names must not change.
#[derive(Debug, Serialize)]
pub struct Config {
    start: StartingPoint,
    /// kmatrix's own settings, which yield to the user's.
    #[serde(rename = "ours")]
    defaults: Vec<Setting>,
    /// The user's settings.
    #[serde(rename = "theirs")]
    requested: Vec<Setting>,
}

impl Config {
    /// `own` is the starting point unless the items name another.
    pub fn of(items: &[ConfigItem], own: Option<&Path>) -> Result<Self> {
        let (mut starts, mut requested) = (Vec::new(), Vec::new());
        for item in items {
            match item {
                ConfigItem::Stock(name) if name == "base" => starts.push(StartingPoint::Base),
                ConfigItem::Stock(name) if name == "defconfig" => starts.push(StartingPoint::Defconfig),
                ConfigItem::Stock(name) => requested.extend(fragment(stock_fragment(name)?, name, true)?),
                ConfigItem::Option(name, value) => {
                    requested.extend(fragment(&line(name, value), "the matrix", false)?)
                }
                ConfigItem::File(path) => {
                    let (text, name) = (read(path)?, path.to_string_lossy());
                    match is_whole(path, &text) {
                        true => starts.push(StartingPoint::Own(kconfig::options(&text))),
                        false => requested.extend(fragment(&text, &name, false)?),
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
            (None, Some(path)) => StartingPoint::Own(kconfig::options(&read(path)?)),
            (None, None) => StartingPoint::Base,
        };
        let mut defaults = fragment(ESSENTIAL, "kmatrix's essentials", true)?;
        if matches!(start, StartingPoint::Base) {
            defaults.extend(fragment(BASE, "the base config", true)?);
        }
        Ok(Self { start, defaults, requested })
    }

    /// With what it takes to be started by kexec on a real machine.
    pub fn for_appliance(mut self) -> Result<Self> {
        self.defaults.extend(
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
    ) -> Result<Result<(), BuildFailure>> {
        let write = |path: &Path, text: String| {
            std::fs::write(path, text).or_host(format_args!("cannot write {}", path.display()))
        };
        let current = || {
            std::fs::read_to_string(dot_config)
                .map(|text| kconfig::options(&text))
                .or_input("the build made no .config")
        };
        let made = match &self.start {
            StartingPoint::Base => {
                let seed = dot_config.with_file_name("kmatrix.config");
                write(&seed, self.defaults.iter().map(Setting::line).collect())?;
                make.run(&["allnoconfig", &format!("KCONFIG_ALLCONFIG={}", seed.display())])?
            }
            StartingPoint::Defconfig => make.run(&["defconfig"])?,
            StartingPoint::Own(_) => Ok(()),
        };
        if made.is_err() {
            return Ok(made);
        }
        let mut start =
            if let StartingPoint::Own(options) = &self.start { options.clone() } else { current()? };
        let is_on = |name: &str| start.get(name).is_some_and(|value| value == "y" || value == "m");
        let mut settings: Vec<&Setting> =
            self.defaults.iter().filter(|setting| setting.value != "y" || !is_on(&setting.name)).collect();
        settings.extend(&self.requested);
        // Among the members of a choice, the last one in the file wins.
        start.retain(|name, _| settings.iter().all(|setting| setting.name != *name));
        write(
            dot_config,
            start
                .iter()
                .map(|(name, value)| line(name, value))
                .chain(settings.iter().map(|setting| setting.line()))
                .collect(),
        )?;
        if let Err(failed) = make.run(&["olddefconfig"])? {
            return Ok(Err(failed));
        }
        self.check(&current()?, defines).map(Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn config_keeps_the_form_that_cache_keys_are_made_from() {
        let requested = fragment("CONFIG_A=y", "the matrix", false).unwrap();
        let config = Config { start: StartingPoint::Base, defaults: Vec::new(), requested };
        assert_eq!(
            serde_json::to_string(&config).unwrap(),
            r#"{"start":"Base","ours":[],"theirs":[{"name":"A","value":"y","required":true}]}"#
        );
    }
}
