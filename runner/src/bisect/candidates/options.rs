//! The way from one config to another, an option at a time.

use crate::provision::kernel::ConfigFile;
use kmatrix_core::bisect::Candidate;
use kmatrix_core::error::{Error, Result};
use std::path::{Path, PathBuf};

/// An option's name, and its value in the bad config. A fragment may leave it to the default.
type Change = (String, Option<String>);

/// The good config, and what makes it the bad one. Kconfig writes an option before those that depend
/// on it, so that order is kept.
fn changes(good: &Path, bad: &Path) -> Result<(ConfigFile, Vec<Change>)> {
    let [before, after] = [ConfigFile::read(good)?, ConfigFile::read(bad)?];
    let [good, bad] = [good.display(), bad.display()];
    if before.is_whole != after.is_whole {
        return Err(Error::Input(format!(
            "of {good} and {bad}, one is a whole config and one a fragment; give two of a kind"
        )));
    }
    // A whole config leaves out what cannot be set.
    let value = |config: &ConfigFile, name: &str| {
        config.value(name).filter(|value| !config.is_whole || *value != "n").map(str::to_owned)
    };
    let mut changes: Vec<Change> = Vec::new();
    for (name, _) in after.options.iter().chain(&before.options) {
        if value(&before, name) != value(&after, name) && changes.iter().all(|(known, _)| known != name) {
            changes
                .push((name.clone(), after.value(name).or(after.is_whole.then_some("n")).map(str::to_owned)));
        }
    }
    if changes.is_empty() {
        Err(Error::Input(format!("{good} and {bad} set the same options")))
    } else {
        Ok((before, changes))
    }
}

/// The good config, and then one revision for each change.
pub fn steps(good: &Path, bad: &Path) -> Result<Vec<Candidate>> {
    let (before, changes) = changes(good, bad)?;
    let step = |(name, value): Change| {
        let setting = format!("CONFIG_{name}={}", value.as_deref().unwrap_or("its default"));
        Candidate::new(setting, format!("it was {}", before.value(&name).unwrap_or("not set")))
    };
    let start = Candidate::new("the good config".into(), good.display().to_string());
    Ok(std::iter::once(start).chain(changes.into_iter().map(step)).collect())
}

/// Writes the good config with the first `count` changes made.
pub fn write(good: &Path, bad: &Path, count: usize, folder: &Path) -> Result<PathBuf> {
    let (mut config, changes) = changes(good, bad)?;
    for (name, value) in changes.into_iter().take(count) {
        config.options.retain(|(known, _)| *known != name);
        config.options.extend(value.map(|value| (name, value)));
    }
    let path = folder.join(format!("configs/{count}.config"));
    crate::atomic::write_with_folder(&path, config.lenient_text())?;
    Ok(path)
}
