//! Checks the signature on a suite's index, with gpgv.

use crate::context::Context;
use crate::process;
use command_fds::{CommandFdExt, FdMapping};
use kmatrix_core::error::{Blame, Error, Result};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const HOST_KEYRINGS: [&str; 2] =
    ["/usr/share/keyrings/debian-archive-keyring.gpg", "/usr/share/keyrings/debian-archive-keyring.pgp"];

/// The archive, security and release keys of bullseye, bookworm and trixie. A host whose keyring is
/// missing or old gets the keys from the mirror, and these fingerprints are what it trusts.
const DEBIAN_KEYS: [&str; 9] = [
    "1F89983E0081FDE018F3CC9673A4F27B8DD47936",
    "AC530D520F2F3269F5E98313A48449044AAD5C5D",
    "A4285295FC7B1A81600062A9605C66F00D6C9793",
    "B8B80B5B623EAB6AD8775C45B7C5D7D6350947F8",
    "05AB90340C0C5E797F44A8C8254CF3B5AEC0A8F0",
    "4D64FEC119C2029067D6E791F8D2585B8783D481",
    "04B54C3CDCA79751B16BC6B5225629DF75B188BD",
    "5E04A1E3223A19A20706E20F9904613D4CCE68C6",
    "41587F7DB8C774BCCF131416762F67A0B2C39DE4",
];

/// The text that the signature covers. With `own_keyring`, only its keys count.
pub fn verify(
    context: &Context,
    signed: &[u8],
    own_keyring: Option<&Path>,
    fetch_keys: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<String> {
    let text = match own_keyring {
        Some(path) => {
            let keys = std::fs::read(path)
                .or_input(format_args!("cannot read KMATRIX_KEYRING, {}", path.display()))?;
            signed_text(context, signed, &keys, |_| true)?
        }
        None => {
            let keys = HOST_KEYRINGS.iter().find_map(|path| std::fs::read(path).ok()).unwrap_or_default();
            match signed_text(context, signed, &keys, |_| true)? {
                None => signed_by_debian(context, signed, &fetch_keys()?)?,
                text => text,
            }
        }
    };
    text.ok_or_else(|| {
        Error::Host(
            "no good signature from a trusted key; update debian-archive-keyring, or set KMATRIX_KEYRING"
                .into(),
        )
    })
}

pub fn signed_by_debian(context: &Context, signed: &[u8], unchecked_keys: &[u8]) -> Result<Option<String>> {
    signed_text(context, signed, unchecked_keys, |fingerprint| DEBIAN_KEYS.contains(&fingerprint))
}

fn signed_text(
    context: &Context,
    signed: &[u8],
    keys: &[u8],
    trusted: impl Fn(&str) -> bool,
) -> Result<Option<String>> {
    let doing = "cannot check the signature";
    let status = process::memory_file(b"").or_host(doing)?;
    let mut gpgv = Command::new("gpgv");
    gpgv.args(["--keyring", "/proc/self/fd/3", "--status-fd", "4", "--output", "-", "-"]);
    gpgv.fd_mappings(vec![
        FdMapping { parent_fd: process::memory_file(keys).or_host(doing)?.into(), child_fd: 3 },
        FdMapping { parent_fd: status.try_clone().or_host(doing)?.into(), child_fd: 4 },
    ])
    .or_host(doing)?;
    let output = process::output(context, gpgv, signed, Duration::from_secs(60))
        .map_err(|error| error.during("install gpgv"))?;
    // The exit status is no guide: it is 2 as soon as one of several signers is unknown.
    let status = String::from_utf8_lossy(&process::contents(&status).or_host(doing)?).into_owned();
    let good = status.split("[GNUPG:] NEWSIG").any(|signature| {
        let valid = signature.lines().find(|line| line.starts_with("[GNUPG:] VALIDSIG "));
        signature.contains("\n[GNUPG:] GOODSIG ")
            && valid.and_then(|line| line.rsplit(' ').next()).is_some_and(&trusted)
    });
    // With a second text appended, the output would be more than what was signed.
    let one_text = status.lines().filter(|line| line.starts_with("[GNUPG:] PLAINTEXT ")).count() == 1;
    Ok((good && one_text).then(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}
