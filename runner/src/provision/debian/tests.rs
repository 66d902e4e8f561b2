//! A small signed mirror on loopback, and what happens when it is tampered with.

use super::*;
use crate::context::Context;
use crate::provision::cache::sha256;
use crate::provision::sites::Sites;
use crate::provision::test_server::{response, serve};
use std::process::Command;

pub struct Signer(tempfile::TempDir);

impl Signer {
    pub fn new() -> Self {
        let signer = Self(tempfile::tempdir().unwrap());
        signer.gpg(&["--quick-gen-key", "test mirror", "ed25519", "sign"], b"");
        std::fs::write(signer.keyring(), signer.gpg(&["--export"], b"")).unwrap();
        signer
    }

    pub fn keyring(&self) -> std::path::PathBuf {
        self.0.path().join("keys.gpg")
    }

    /// The `InRelease` of a suite that has this index.
    pub fn release(&self, codename: &str, index: &[u8]) -> String {
        let text = format!("Codename: {codename}\nSHA256:\n {} 1 main/{INDEX}\n", sha256(index));
        String::from_utf8(self.gpg(&["--clearsign"], text.as_bytes())).unwrap()
    }

    fn gpg(&self, arguments: &[&str], input: &[u8]) -> Vec<u8> {
        let mut gpg = Command::new("gpg");
        gpg.env("GNUPGHOME", self.0.path()).args(["--batch", "--passphrase", ""]).args(arguments);
        let output =
            crate::process::output(&Context::silent(), gpg, input, std::time::Duration::from_secs(60))
                .unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }
}

impl Drop for Signer {
    fn drop(&mut self) {
        let _ =
            Command::new("gpgconf").env("GNUPGHOME", self.0.path()).args(["--kill", "gpg-agent"]).status();
    }
}

fn index(version: &str) -> Vec<u8> {
    let hash = sha256(b"");
    let text = format!(
        "Package: other\nVersion: 1\n\nPackage: k\nVersion: {version}\nFilename: k.deb\nSHA256: {hash}\n"
    );
    liblzma::encode_all(text.as_bytes(), 1).unwrap()
}

fn release(signer: &Signer, codename: &str) -> String {
    signer.release(codename, &index("1.0"))
}

fn ask(trusted: &Signer, release: String, index: Vec<u8>) -> Result<Vec<Package>> {
    ask_below("", trusted, release, index)
}

/// The suite is under `place` on the server, whose top is the mirror. A second mirror cannot be reached.
fn ask_below(place: &'static str, trusted: &Signer, release: String, index: Vec<u8>) -> Result<Vec<Package>> {
    let root = serve(move |path| match path.strip_prefix(place) {
        Some("/dists/sid/InRelease") => response(200, release.as_bytes()),
        Some("/dists/sid/main/binary-amd64/Packages.xz") => response(200, &index),
        _ if path.starts_with("/forbidden") => response(403, b""),
        _ => response(404, b""),
    });
    let folder = tempfile::tempdir().unwrap();
    let provisioner = Provisioner { sites: Sites::at(&root), ..Provisioner::for_test(folder.path()) };
    let mirrors = Mirrors { main: vec![root.clone(), format!("{root}/forbidden")], security: Vec::new() };
    Archive { provisioner: &provisioner, mirrors, keyring: Some(trusted.keyring()) }.packages(
        "sid",
        "main",
        &|name| name == "k",
    )
}

#[test]
fn only_an_index_under_a_good_signature_is_believed() {
    let (signer, stranger) = (Signer::new(), Signer::new());
    let good = release(&signer, "sid");
    assert_eq!(ask(&signer, good.clone(), index("1.0")).unwrap()[0].version, "1.0");

    let refusal = |release: String, index: Vec<u8>| ask(&signer, release, index).unwrap_err().to_string();
    let forged = good.replace(&sha256(&index("1.0")), &sha256(&index("6.6")));
    assert!(refusal(forged, index("6.6")).contains("no good signature"));
    assert!(refusal(release(&stranger, "sid"), index("1.0")).contains("no good signature"));
    assert!(refusal(release(&signer, "buzz"), index("1.0")).contains("another suite"));
    assert!(refusal(good.clone(), index("6.6")).contains("SHA-256"));

    // A mirror that hands out its own key as Debian's gains nothing.
    let keys = signer.gpg(&["--export"], b"");
    assert_eq!(trust::signed_by_debian(&Context::silent(), good.as_bytes(), &keys).unwrap(), None);
}

#[test]
fn suite_that_has_left_the_mirror_comes_from_the_archive_under_the_same_signature() {
    let (signer, stranger) = (Signer::new(), Signer::new());
    let found = ask_below("/old", &signer, release(&signer, "sid"), index("1.0")).unwrap();
    assert!(found[0].url.ends_with("/old/k.deb"), "{found:?}");
    let forged = ask_below("/old", &signer, release(&stranger, "sid"), index("1.0"));
    assert!(matches!(forged, Err(Error::Host(why)) if why.contains("no good signature")));
}
