//! Which Debian mirror to ask: a setting's, else the one in the host's apt sources, else kernel.org's.

use super::paragraphs;
use std::path::{Path, PathBuf};

const LAST_RESORT: &str = "https://mirrors.kernel.org/debian";
const SUITES: [&str; 10] = [
    "buster",
    "bullseye",
    "bookworm",
    "trixie",
    "forky",
    "sid",
    "oldstable",
    "stable",
    "testing",
    "unstable",
];

/// Root URLs, most likely first.
#[derive(Debug, Default, PartialEq)]
pub struct Mirrors {
    pub main: Vec<String>,
    pub security: Vec<String>,
}

impl Mirrors {
    pub fn of_this_host() -> Self {
        let setting = |name: &str| {
            let url = std::env::var(name).ok().filter(|url| !url.is_empty())?;
            Some(vec![url.trim_end_matches('/').to_owned()])
        };
        let mut mirrors = match setting("KMATRIX_MIRROR") {
            Some(main) => Self { main, security: Vec::new() },
            None => Self::from_apt(Path::new("/etc/apt")),
        };
        if mirrors.main.is_empty() {
            mirrors.main.push(LAST_RESORT.into());
        }
        if mirrors.security.is_empty() {
            mirrors.security.push(format!("{}-security", mirrors.main[0]));
        }
        Self { security: setting("KMATRIX_SECURITY_MIRROR").unwrap_or(mirrors.security), ..mirrors }
    }

    pub fn for_suite(&self, suite: &str) -> &[String] {
        if suite.ends_with("-security") { &self.security } else { &self.main }
    }

    fn from_apt(folder: &Path) -> Self {
        let listed = std::fs::read_dir(folder.join("sources.list.d")).into_iter().flatten().flatten();
        let mut files: Vec<PathBuf> = listed.map(|entry| entry.path()).collect();
        files.sort();
        files.insert(0, folder.join("sources.list"));
        let mut mirrors = Self::default();
        for file in files {
            let text = kmatrix_core::text::read(&file, 1 << 20).unwrap_or_default();
            match file.extension().and_then(|extension| extension.to_str()) {
                Some("list") => text.lines().for_each(|line| mirrors.add_line(line)),
                Some("sources") => mirrors.add_paragraphs(&text),
                _ => {}
            }
        }
        // Vendors' repositories borrow Debian's suite and component names, but seldom its folder's.
        let is_debians = |root: &String| root.ends_with("/debian") || root.ends_with("/debian-security");
        for roots in [&mut mirrors.main, &mut mirrors.security] {
            if roots.iter().any(is_debians) {
                roots.retain(is_debians);
            }
        }
        mirrors
    }

    fn add_line(&mut self, line: &str) {
        let Some(rest) = line.split('#').next().unwrap_or_default().trim().strip_prefix("deb") else {
            return;
        };
        let rest = if rest.trim_start().starts_with('[') {
            rest.split_once(']').map_or("", |(_, rest)| rest)
        } else {
            rest
        };
        if let [uri, suite, components @ ..] = &rest.split_whitespace().collect::<Vec<_>>()[..] {
            self.add(uri, suite, components);
        }
    }

    fn add_paragraphs(&mut self, text: &str) {
        for source in paragraphs(text).filter(|source| source.get("Enabled") != Some("no")) {
            let words =
                |field: &str| source.get(field).unwrap_or_default().split_whitespace().collect::<Vec<_>>();
            for uri in words("URIs") {
                words("Suites").iter().for_each(|suite| self.add(uri, suite, &words("Components")));
            }
        }
    }

    fn add(&mut self, uri: &str, suite: &str, components: &[&str]) {
        let (release, pocket) = suite.split_once('-').unwrap_or((suite, ""));
        if !SUITES.contains(&release)
            || !["", "updates", "security"].contains(&pocket)
            || !components.contains(&"main")
        {
            return;
        }
        let list =
            uri.strip_prefix("mirror+file:").map(|path| std::fs::read_to_string(path).unwrap_or_default());
        let roots = if pocket == "security" { &mut self.security } else { &mut self.main };
        for url in list.as_deref().unwrap_or(uri).lines().filter_map(|line| line.split_whitespace().next()) {
            let root = url.trim_end_matches('/').to_owned();
            if (root.starts_with("http://") || root.starts_with("https://")) && !roots.contains(&root) {
                roots.push(root);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debians_mirror_is_picked_out_of_every_form_of_apt_source() {
        let etc = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(etc.path().join(name), text).unwrap();
        std::fs::create_dir(etc.path().join("sources.list.d")).unwrap();
        write(
            "sources.list",
            "deb https://vendor.example/apt bookworm main\n\
             deb [arch=amd64] https://vendor.example/linux/debian bookworm stable\n\
             # deb http://off.example/debian bookworm main\n\
             deb [ signed-by=/k.gpg ] http://one.example/debian/ bookworm main contrib # comment\n",
        );
        write("mirrors", "https://three.example/debian-security\tpriority:1\n");
        write(
            "sources.list.d/debian.sources",
            &format!(
                "Types: deb\n# note\nURIs: http://two.example/debian\nSuites: trixie\n trixie-updates\nComponents: main\n\n\
                 Types: deb\nURIs: mirror+file://{}/mirrors\nSuites: trixie-security\nComponents: main\n\n\
                 Enabled: no\nURIs: http://off.example/debian\nSuites: sid\nComponents: main\n",
                etc.path().display()
            ),
        );
        let mirrors = Mirrors::from_apt(etc.path());
        assert_eq!(mirrors.main, ["http://one.example/debian", "http://two.example/debian"]);
        assert_eq!(mirrors.security, ["https://three.example/debian-security"]);
    }
}
