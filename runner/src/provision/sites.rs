//! The archives that kernels come from, besides Debian's mirror. A variable names another copy of each.

#[derive(Clone)]
pub struct Sites {
    /// Every package that Debian has published.
    pub snapshot: String,
    /// Debian's releases that have left the mirrors.
    pub old_releases: String,
    /// Ubuntu's builds of mainline tags.
    pub mainline: String,
}

/// A root URL from the environment.
pub fn setting(name: &str) -> Option<String> {
    let url = std::env::var(name).ok()?;
    Some(url.trim().trim_end_matches('/').to_owned()).filter(|url| !url.is_empty())
}

impl Sites {
    pub fn of_this_host() -> Self {
        let or = |name: &str, default: &str| setting(name).unwrap_or_else(|| default.into());
        Self {
            snapshot: or("KMATRIX_SNAPSHOT", "https://snapshot.debian.org"),
            old_releases: or("KMATRIX_ARCHIVE", "https://archive.debian.org/debian"),
            mainline: or("KMATRIX_MAINLINE", "https://kernel.ubuntu.com/mainline"),
        }
    }

    /// All in one place. With no URL for that, nothing is asked of any server.
    #[cfg(test)]
    pub fn at(root: &str) -> Self {
        Self { snapshot: root.into(), old_releases: format!("{root}/old"), mainline: root.into() }
    }
}
