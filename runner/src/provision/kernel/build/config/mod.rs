//! A build's `.config`: where it starts, and what goes on top.

mod check;
mod file;

pub use file::{BASE_LACKS, ConfigFile, has_base_config, names_whole_config};

use super::make::{BuildFailure, Make};
use file::{Setting, fragment, is_whole, line, read};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::kconfig;
use kmatrix_core::matrix::ConfigItem;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

macro_rules! stock {
    ($name:literal) => {
        include_str!(concat!("../../../../../../kernels/config/", $name, ".config"))
    };
}

fn stock_fragment(name: &str) -> Result<&'static str> {
    macro_rules! among {
        ($($name:literal),*) => {
            match name {
                $($name => Ok(stock!($name)),)*
                _ => Err(Error::Input(format!("this version of kmatrix has no stock config `{name}`"))),
            }
        };
    }
    among!("debug", "passthrough", "tracing", "kerberos", "tls", "rdma", "pnfs", "btrfs", "debugfs")
}

const DISTRO: &str = "the distro config";

/// The switch for all mitigations turns these on, in the versions that have that switch.
const BELOW_MITIGATIONS: &str = "CONFIG_MITIGATION_PAGE_TABLE_ISOLATION=y\nCONFIG_MITIGATION_RETPOLINE=y";

fn turns_all_mitigations_on(setting: &Setting) -> bool {
    setting.value == "y" && kconfig::names_of(&setting.name).contains(&"CPU_MITIGATIONS")
}

fn turns_mitigation_on(setting: &Setting) -> bool {
    setting.value == "y" && kconfig::names_of(&setting.name).iter().any(|name| name.contains("MITIGATION"))
}

#[derive(Debug, Serialize)]
enum StartingPoint {
    Base,
    Distro,
    Defconfig,
    /// The options of the user's whole config.
    Own(BTreeMap<String, String>),
}

/// Serialised, this is part of a kernel's key in the cache, so the serialised names must not change.
#[derive(Debug, Serialize)]
pub struct BuildConfig {
    start: StartingPoint,
    /// kmatrix's own settings, which yield to the user's.
    #[serde(rename = "ours")]
    defaults: Vec<Setting>,
    /// The user's settings.
    #[serde(rename = "theirs")]
    requested: Vec<Setting>,
}

impl BuildConfig {
    /// `own` is the starting point unless the items name another.
    pub fn of(items: &[ConfigItem], own: Option<&Path>) -> Result<Self> {
        let (mut starts, mut requested) = (Vec::new(), Vec::new());
        for item in items {
            match item {
                ConfigItem::Stock(name) if name == "base" => starts.push(StartingPoint::Base),
                ConfigItem::Stock(name) if name == "distro" => starts.push(StartingPoint::Distro),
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
        let [is_base, is_distro] =
            [matches!(start, StartingPoint::Base), matches!(start, StartingPoint::Distro)];
        let fragments = [
            (true, stock!("essential"), "kmatrix's essentials"),
            (true, stock!("selected-later"), "kmatrix's essentials"),
            (is_base || is_distro, stock!("base"), "the base config"),
            (is_base || is_distro, stock!("pinned"), "the base config"),
            (is_base && !requested.iter().any(turns_mitigation_on), stock!("unmitigated"), "the base config"),
            (is_base && requested.iter().any(turns_all_mitigations_on), BELOW_MITIGATIONS, "the base config"),
            (is_distro, stock!("distro"), DISTRO),
        ];
        let chosen = fragments.into_iter().filter(|(is_wanted, ..)| *is_wanted);
        let defaults =
            chosen.map(|(_, text, from)| fragment(text, from, true)).collect::<Result<Vec<_>>>()?.concat();
        Ok(Self { start, defaults, requested })
    }

    /// The setting under each of its names.
    fn lines(&self, name: &str, value: &str) -> String {
        kconfig::names_of(name).into_iter().map(|name| line(name, value)).collect()
    }

    /// With what it takes to be started by kexec on a real machine.
    pub fn for_appliance(mut self) -> Result<Self> {
        self.defaults.extend(
            [
                fragment(stock!("appliance"), "an appliance's needs", true)?,
                fragment(stock!("passthrough"), "passthrough", true)?,
            ]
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
            StartingPoint::Base | StartingPoint::Distro => {
                let seed = dot_config.with_file_name("kmatrix.config");
                // allnoconfig would turn off what lies below each of distro's options.
                let early = self.defaults.iter().filter(|setting| setting.from != DISTRO);
                write(&seed, early.map(|setting| self.lines(&setting.name, &setting.value)).collect())?;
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
        for name in settings.iter().flat_map(|setting| kconfig::names_of(&setting.name)) {
            start.remove(name);
        }
        write(
            dot_config,
            start
                .iter()
                .map(|(name, value)| self.lines(name, value))
                .chain(settings.iter().map(|setting| self.lines(&setting.name, &setting.value)))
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
        let config = BuildConfig { start: StartingPoint::Base, defaults: Vec::new(), requested };
        assert_eq!(
            serde_json::to_string(&config).unwrap(),
            r#"{"start":"Base","ours":[],"theirs":[{"name":"A","value":"y","required":true}]}"#
        );
    }

    #[test]
    fn base_config_keeps_the_key_that_users_caches_have() {
        let config = BuildConfig::of(&[], None).unwrap();
        assert_eq!(crate::provision::cache::key_of(&config), "ec5690eaac58c564628900cf");
    }

    #[test]
    fn base_turns_mitigations_off_unless_one_is_asked_for_under_any_of_its_names() {
        let turns_off = |items: &[ConfigItem]| {
            let config = BuildConfig::of(items, None).unwrap();
            config.defaults.iter().any(|setting| setting.value.contains("mitigations=off"))
        };
        let option = |name: &str, value: &str| [ConfigItem::Option(name.into(), value.into())];
        assert!(turns_off(&[]) && turns_off(&option("RETPOLINE", "n")));
        assert!(!turns_off(&option("RETPOLINE", "y")) && !turns_off(&option("CPU_MITIGATIONS", "y")));
        assert!(!turns_off(&[ConfigItem::Stock("distro".into())]));
        let all_on = BuildConfig::of(&option("SPECULATION_MITIGATIONS", "y"), None).unwrap();
        assert!(all_on.defaults.iter().any(|setting| setting.name == "MITIGATION_RETPOLINE"));
    }
}
