//! The suites that kmatrix knows by name. Each is run by a script in `images/suites`.

use super::suite::SuiteFormat;
use crate::recipe::ToolSet;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum KnownSuite {
    Pynfs,
    Fstests,
    Pjdfstest,
    Fsx,
}

impl KnownSuite {
    pub fn script(self) -> String {
        let own = match self {
            Self::Pynfs => include_str!("../../../../images/suites/pynfs.sh"),
            Self::Fstests => include_str!("../../../../images/suites/fstests.sh"),
            Self::Pjdfstest => include_str!("../../../../images/suites/pjdfstest.sh"),
            Self::Fsx => include_str!("../../../../images/suites/fsx.sh"),
        };
        [include_str!("../../../../images/suites/common.sh"), own].concat()
    }

    pub fn format(self) -> SuiteFormat {
        match self {
            Self::Pynfs => SuiteFormat::Pynfs,
            Self::Fstests => SuiteFormat::Fstests,
            Self::Pjdfstest => SuiteFormat::Pjdfstest,
            Self::Fsx => SuiteFormat::Tap,
        }
    }

    pub fn tools(self) -> Option<ToolSet> {
        match self {
            Self::Pynfs => Some(ToolSet::Pynfs),
            Self::Fstests => Some(ToolSet::Fstests),
            Self::Pjdfstest | Self::Fsx => Some(ToolSet::RustPrograms),
        }
    }

    /// The user's `cases`, after the usual group if they name none or only leave some out.
    pub fn selection(self, cases: &[String]) -> String {
        let usual = match self {
            Self::Pynfs => "all",
            Self::Fstests | Self::Fsx => "quick",
            Self::Pjdfstest => return cases.join(" "),
        };
        let usual = cases.iter().all(|name| name.starts_with("no")).then_some(usual);
        Vec::from_iter(usual.into_iter().chain(cases.iter().map(String::as_str))).join(" ")
    }

    /// The error says what the folder or program lacks, and how to get that.
    pub fn check_built(self, path: &Path) -> Result<(), (String, String)> {
        let (sources, built, command): (&[&str], &[&str], &str) = match self {
            Self::Pynfs => (
                &["nfs4.0/testserver.py", "nfs4.1/testserver.py"],
                &["nfs4.1/xdrdef/nfs4_const.py", "rpc/rpc_const.py"],
                "python3 setup.py build",
            ),
            Self::Fstests => {
                (&["check", "common/rc"], &["ltp/fsstress", "ltp/fsx", "tests/generic/group.list"], "make")
            }
            Self::Pjdfstest | Self::Fsx if path.is_file() => return Ok(()),
            Self::Pjdfstest | Self::Fsx => {
                let fix = format!("run `cargo install {self}`, and name ~/.cargo/bin/{self}");
                return Err((format!("{} is not a program", path.display()), fix));
            }
        };
        let lack = |files: &[&str]| {
            let missing = Vec::from_iter(files.iter().copied().filter(|file| !path.join(file).is_file()));
            (!missing.is_empty()).then(|| format!("{} lacks {}", path.display(), missing.join(" and ")))
        };
        match (lack(sources), lack(built)) {
            (Some(what), _) => Err((what, format!("name the top folder of {self}'s source"))),
            (None, Some(what)) => Err((what, format!("run `{command}` there"))),
            (None, None) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plan_says_what_a_folder_or_a_program_lacks() {
        let refusal = |entry: &str| {
            let matrix = format!(
                "client.kernel: debian-6.1\nserver.kernel: debian-6.1\nworkloads: [suite: {{{entry}}}]"
            );
            crate::matrix::from_text(&matrix).unwrap_err().to_string()
        };
        for (entry, words) in [
            ("pynfs: /proc", "/proc lacks nfs4.0/testserver.py and nfs4.1/testserver.py"),
            ("fstests: /proc", "/proc lacks check and common/rc"),
            ("fsx: /proc", "run `cargo install fsx`"),
            ("pjdfstest: /bin/sh, parts: 2", "cannot list its cases"),
            ("fsx: /bin/sh, run: x", "two programs"),
            ("cases: [a]", "names no program"),
        ] {
            assert!(refusal(entry).contains(words), "{}", refusal(entry));
        }
    }

    #[test]
    fn cases_that_are_left_out_are_taken_from_the_usual_group() {
        let selection = |cases: &[&str]| {
            KnownSuite::Pynfs.selection(&Vec::from_iter(cases.iter().map(|it| it.to_string())))
        };
        assert_eq!(
            [selection(&[]), selection(&["noWRT5"]), selection(&["open", "noA"])],
            ["all", "all noWRT5", "open noA"]
        );
    }
}
