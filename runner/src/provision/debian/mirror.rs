//! Which Debian mirror to ask: a setting's, else the one in the host's apt sources, else kernel.org's.

use super::paragraphs;
use crate::provision::sites::setting;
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
        let mirrors = match setting("KMATRIX_MIRROR") {
            Some(main) => Self::of(vec![main], Vec::new()),
            None => Self::from_apt(Path::new("/etc/apt"), std::env::var_os("KMATRIX_KEYRING").is_some()),
        };
        Self {
            security: setting("KMATRIX_SECURITY_MIRROR").map_or(mirrors.security, |url| vec![url]),
            ..mirrors
        }
    }

    fn of(main: Vec<String>, mut security: Vec<String>) -> Self {
        if security.is_empty() {
            security.extend(main.iter().map(|root| format!("{root}-security")));
        }
        Self { main, security }
    }

    pub fn for_suite(&self, suite: &str) -> &[String] {
        if suite.ends_with("-security") { &self.security } else { &self.main }
    }

    /// With `takes_any_key` the user has named a keyring, which may be that of a mirror that is signed anew.
    fn from_apt(folder: &Path, takes_any_key: bool) -> Self {
        let listed = std::fs::read_dir(folder.join("sources.list.d")).into_iter().flatten().flatten();
        let mut files: Vec<PathBuf> = listed.map(|entry| entry.path()).collect();
        files.sort();
        files.insert(0, folder.join("sources.list"));
        let mut sources = AptSources::default();
        for file in files {
            let text = kmatrix_core::text::read(&file, 1 << 20).unwrap_or_default();
            match file.extension().and_then(|extension| extension.to_str()) {
                Some("list") => text.lines().for_each(|line| sources.add_line(line)),
                Some("sources") => sources.add_paragraphs(&text),
                _ => {}
            }
        }
        sources.0.retain(|source| takes_any_key || source.standing != Standing::Foreign);
        let best = |is_security: bool| {
            let of_kind = || sources.0.iter().filter(|source| source.is_security == is_security);
            let best = of_kind().map(|source| source.standing).max();
            let roots =
                of_kind().filter(|source| Some(source.standing) == best).map(|source| source.root.clone());
            (Vec::from_iter(roots), best)
        };
        let ((mut main, standing), (security, _)) = (best(false), best(true));
        main.extend((standing != Some(Standing::Vouched)).then(|| LAST_RESORT.to_owned()));
        Self::of(main, security)
    }
}

/// How likely a source is to be Debian's, from least to most. Vendors borrow its names of suites and components.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It has a key of its own, or has nothing of Debian's but a name such as `stable`.
    Foreign,
    NamesRelease,
    InDebiansFolder,
    /// It is on one of Debian's hosts, or must be signed by Debian.
    Vouched,
}

impl Standing {
    fn of(root: &str, release: &str, signed_by: Option<&str>) -> Self {
        let host = root.split('/').nth(2).unwrap_or_default();
        match signed_by {
            _ if host.ends_with(".debian.org") => Self::Vouched,
            Some(key) if key.contains("debian-archive") => Self::Vouched,
            Some(_) => Self::Foreign,
            None if root.ends_with("/debian") || root.ends_with("/debian-security") => Self::InDebiansFolder,
            None if release.ends_with("stable") || release == "testing" => Self::Foreign,
            None => Self::NamesRelease,
        }
    }
}

struct AptSource {
    root: String,
    is_security: bool,
    standing: Standing,
}

#[derive(Default)]
struct AptSources(Vec<AptSource>);

impl AptSources {
    fn add_line(&mut self, line: &str) {
        let Some(rest) = line.split('#').next().unwrap_or_default().trim().strip_prefix("deb") else {
            return;
        };
        let bracketed =
            rest.trim_start().strip_prefix('[').map(|rest| rest.split_once(']').unwrap_or_default());
        let (options, rest) = bracketed.unwrap_or(("", rest));
        let signed_by = options.split_whitespace().find_map(|option| option.strip_prefix("signed-by="));
        if let [uri, suite, components @ ..] = &rest.split_whitespace().collect::<Vec<_>>()[..] {
            self.add(uri, suite, components, signed_by);
        }
    }

    fn add_paragraphs(&mut self, text: &str) {
        for source in paragraphs(text).filter(|source| source.get("Enabled") != Some("no")) {
            let words =
                |field: &str| source.get(field).unwrap_or_default().split_whitespace().collect::<Vec<_>>();
            for uri in words("URIs") {
                words("Suites")
                    .iter()
                    .for_each(|suite| self.add(uri, suite, &words("Components"), source.get("Signed-By")));
            }
        }
    }

    fn add(&mut self, uri: &str, suite: &str, components: &[&str], signed_by: Option<&str>) {
        let (release, pocket) = suite.split_once('-').unwrap_or((suite, ""));
        if !SUITES.contains(&release)
            || !["", "updates", "security"].contains(&pocket)
            || !components.contains(&"main")
        {
            return;
        }
        let list =
            uri.strip_prefix("mirror+file:").map(|path| std::fs::read_to_string(path).unwrap_or_default());
        let is_security = pocket == "security";
        for url in list.as_deref().unwrap_or(uri).lines().filter_map(|line| line.split_whitespace().next()) {
            let root = url.trim_end_matches('/').to_owned();
            if (root.starts_with("http://") || root.starts_with("https://"))
                && !self.0.iter().any(|known| (&known.root, known.is_security) == (&root, is_security))
            {
                self.0.push(AptSource {
                    standing: Standing::of(&root, release, signed_by),
                    root,
                    is_security,
                });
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
             deb [ arch=amd64 ] http://one.example/debian/ bookworm main contrib # comment\n",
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
        let mirrors = Mirrors::from_apt(etc.path(), false);
        assert_eq!(mirrors.main, ["http://one.example/debian", "http://two.example/debian", LAST_RESORT]);
        assert_eq!(mirrors.security, ["https://three.example/debian-security"]);
    }

    fn main_of(lines: &str, takes_any_key: bool) -> Vec<String> {
        let etc = tempfile::tempdir().unwrap();
        std::fs::write(etc.path().join("sources.list"), lines).unwrap();
        Mirrors::from_apt(etc.path(), takes_any_key).main
    }

    const UBUNTU_WITH_VENDORS: &str = "deb http://ubuntu.example/ubuntu noble main\n\
        deb [arch=amd64] https://browser.example/linux/deb/ stable main\n\
        deb [signed-by=/etc/apt/keyrings/editor.gpg] https://editor.example/debian bookworm main\n";

    #[test]
    fn vendors_repository_is_not_taken_for_debians_mirror() {
        assert_eq!(main_of(UBUNTU_WITH_VENDORS, false), [LAST_RESORT]);
    }

    #[test]
    fn mirror_that_debian_must_have_signed_is_the_only_one() {
        let own = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://lab.example/apt stable main";
        assert_eq!(main_of(&format!("{UBUNTU_WITH_VENDORS}{own}"), false), ["http://lab.example/apt"]);
    }

    #[test]
    fn mirror_with_a_key_of_its_own_serves_a_user_who_names_a_keyring() {
        let own = "deb [signed-by=/etc/lab.gpg] http://lab.example/debian bookworm main";
        assert_eq!(main_of(own, true)[0], "http://lab.example/debian");
    }
}
