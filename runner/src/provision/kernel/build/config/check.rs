//! Checks that Kconfig kept what a config asked for.

use super::file::Setting;
use super::{BuildConfig, StartingPoint};
use crate::provision::kernel::build::patches::Patch;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::kconfig;
use std::collections::BTreeMap;

impl BuildConfig {
    /// Under whichever name this version has for it.
    fn value_in<'a>(&self, result: &'a BTreeMap<String, String>, name: &str) -> Option<&'a str> {
        kconfig::names_of(name).into_iter().find_map(|name| result.get(name)).map(String::as_str)
    }

    /// Those of `settings` that were not met, in words. Only the last setting for an option counts.
    fn unmet<'a>(&self, settings: &'a [Setting], result: &BTreeMap<String, String>) -> Vec<String> {
        let is_last = |setting: &'a Setting| {
            self.requested
                .iter()
                .rfind(|later| kconfig::names_of(&later.name).contains(&setting.name.as_str()))
                .is_none_or(|last| std::ptr::eq(last, setting))
        };
        let complaint = |setting: &Setting| {
            let found = self.value_in(result, &setting.name).unwrap_or("n");
            let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
            let met = found == setting.value
                || (setting.is_stock && found == "m")
                || number(found).is_some_and(|found| Some(found) == number(&setting.value));
            let became = if found == "n" { "dropped".to_owned() } else { format!("changed to {found}") };
            (!met).then(|| {
                format!("CONFIG_{}={} (from {}) was {became}", setting.name, setting.value, setting.from)
            })
        };
        settings.iter().filter(|setting| setting.required && is_last(setting)).filter_map(complaint).collect()
    }

    /// Kconfig drops an option that it does not know, or whose dependencies are not met, and says nothing.
    pub(super) fn check(
        &self,
        result: &BTreeMap<String, String>,
        defines: &dyn Fn(&str) -> Result<bool>,
    ) -> Result<()> {
        let mut unmet = self.unmet(&self.requested, result);
        let turned_off = || self.requested.iter().filter(|setting| setting.value == "n");
        // Turning an option off also drops those that depend on it, which is only worth a warning.
        if turned_off().next().is_none() {
            unmet.extend(self.unmet(&self.defaults, result));
        }
        for setting in
            turned_off().filter(|setting| setting.required && self.value_in(result, &setting.name).is_none())
        {
            let known =
                kconfig::names_of(&setting.name).into_iter().map(defines).collect::<Result<Vec<_>>>()?;
            unmet.extend((!known.contains(&true)).then(|| {
                format!("CONFIG_{}=n (from {}) had nothing to turn off", setting.name, setting.from)
            }));
        }
        match unmet.join("; ") {
            none if none.is_empty() => Ok(()),
            list => Err(Error::Input(format!(
                "after olddefconfig, {list}. This version has no such option, or it depends on another that `config` must set too"
            ))),
        }
    }

    /// What the finished config lacks that its user may be counting on.
    pub fn warnings(&self, result: &BTreeMap<String, String>, patches: &[Patch]) -> Vec<String> {
        let is_lost = |name: &str| {
            result.get(name).is_none_or(|value| value == "n")
                && self.requested.iter().all(|setting| setting.name != name)
        };
        let mut warnings = self.unmet(&self.defaults, result);
        if let StartingPoint::Own(own) = &self.start {
            // A config from another version always loses some, so only those about NFS are named.
            let about_nfs = own.iter().filter(|(name, value)| {
                ["NFS", "SUNRPC", "LOCKD_"].iter().any(|part| name.starts_with(part)) && *value != "n"
            });
            warnings.extend(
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
            warnings.extend(added.filter(|name| is_lost(name)).map(|name| {
                format!("a patch adds CONFIG_{name}, which is off; give it a value in `config`")
            }));
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::super::file::fragment;
    use super::*;
    use kmatrix_core::kconfig;

    fn check(requested: &str, result: &str) -> Result<()> {
        let config = BuildConfig {
            start: StartingPoint::Base,
            defaults: fragment("CONFIG_NFSD=y", "kmatrix", true).unwrap(),
            requested: fragment(requested, "the matrix", false).unwrap(),
        };
        config.check(&kconfig::options(result), &|name| Ok(name != "UNKNOWN"))
    }

    #[test]
    fn module_meets_a_stock_setting_but_not_the_users() {
        assert!(check("", "CONFIG_NFSD=m").is_ok());
        assert!(check("CONFIG_NFSD=y", "CONFIG_NFSD=m").is_err());
    }

    #[test]
    fn option_is_met_under_its_other_name() {
        assert!(check("CONFIG_RETPOLINE=y", "CONFIG_NFSD=y\nCONFIG_MITIGATION_RETPOLINE=y").is_ok());
        assert!(check("CONFIG_RETPOLINE=n", "CONFIG_NFSD=y\nCONFIG_MITIGATION_RETPOLINE=y").is_err());
    }

    #[test]
    fn stock_setting_may_be_dropped_only_where_the_user_turned_off_a_real_option() {
        assert!(check("", "").is_err());
        assert!(check("CONFIG_FSNOTIFY=n", "").is_ok());
        assert!(check("CONFIG_UNKNOWN=n", "").is_err());
    }
}
