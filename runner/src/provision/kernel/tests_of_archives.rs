//! Debian's snapshot archive and Ubuntu's mainline builds, as servers on loopback that are laid out like them.

use super::debian::{in_snapshot, or_from_snapshot};
use super::*;
use crate::provision::cache::sha256;
use crate::provision::debian::tests::Signer;
use crate::provision::debian::{Archive, Package};
use crate::provision::sites::Sites;
use crate::provision::test_archives::deb;
use crate::provision::test_server::{response, serve};
use kmatrix_core::error::Error;
use kmatrix_core::matrix::DebianKernel;
use serde_json::json;
use std::collections::HashMap;

type Files = HashMap<String, Vec<u8>>;

fn provisioner_of(files: Files) -> (Provisioner, tempfile::TempDir) {
    let root =
        serve(move |path| files.get(path).map_or_else(|| response(404, b""), |body| response(200, body)));
    let folder = tempfile::tempdir().unwrap();
    (Provisioner { sites: Sites::at(&root), ..Provisioner::for_test(folder.path()) }, folder)
}

/// The SHA-1 of `abc`, from FIPS 180.
const SHA1: &str = "a9993e364706816aba3e25717850c26c9cd0d89d";
const IMAGE: &str = "linux-image-6.1.0-9-amd64-unsigned";

/// Its newest 6.1 was not built for amd64, and the one before has `content` as its image's package.
fn snapshot(content: &[u8]) -> Files {
    let versions = ["6.12.1-1", "6.1.4-1", "6.1.28-1", "6.1.27-1"].map(|version| json!({"version": version}));
    let files =
        json!([{"architecture": "arm64", "hash": "0".repeat(40)}, {"architecture": "amd64", "hash": SHA1}]);
    let listings = [
        ("package/linux/".to_owned(), json!(versions)),
        (
            "package/linux/6.1.28-1/binpackages".into(),
            json!([{"name": "linux-doc-6.1", "version": "6.1.28-1"}]),
        ),
        ("package/linux/6.1.27-1/binpackages".into(), json!([{"name": IMAGE, "version": "6.1.27-1"}])),
        (
            format!("binary/{IMAGE}/"),
            json!([{"binary_version": "6.1.27-1", "source": "linux", "version": "6.1.27-1"}]),
        ),
        (format!("binary/{IMAGE}/6.1.27-1/binfiles"), files),
        (format!("file/{SHA1}/info"), json!([{"archive_name": "debian", "first_seen": "20230508T210000Z"}])),
    ];
    let listings = listings.map(|(path, result)| {
        (format!("/mr/{path}"), json!({"_comment": "", "result": result}).to_string().into())
    });
    listings.into_iter().chain([(format!("/file/{SHA1}"), content.to_vec())]).collect()
}

fn wanted(version: &str) -> DebianKernel {
    DebianKernel { version: version.into(), suite: None, flavour: "amd64".into() }
}

/// The same, with the mirror of the day after the file came. Its index of sid gives the package the hash of `abc`.
fn signed_snapshot(signer: &Signer, content: &[u8]) -> Files {
    let text =
        format!("Package: {IMAGE}\nVersion: 6.1.27-1\nFilename: pool/k.deb\nSHA256: {}\n", sha256(b"abc"));
    let index = liblzma::encode_all(text.as_bytes(), 1).unwrap();
    let of_the_day = [
        ("dists/sid/InRelease", signer.release("sid", &index).into_bytes()),
        ("dists/sid/main/binary-amd64/Packages.xz", index),
        ("pool/k.deb", content.to_vec()),
    ];
    let of_the_day =
        of_the_day.map(|(path, file)| (format!("/archive/debian/20230509T210000Z/{path}"), file));
    snapshot(content).into_iter().chain(of_the_day).collect()
}

#[test]
fn snapshot_gives_a_version_by_any_of_its_names_with_the_sha256_of_its_days_index() {
    let signer = Signer::new();
    let (provisioner, _cache) = provisioner_of(signed_snapshot(&signer, b"abc"));
    let found = |version| {
        in_snapshot(&provisioner, &Archive::trusting(&provisioner, &signer), &wanted(version)).unwrap()
    };
    for version in ["6.1", "6.1.27", "6.1.27-1", "6.1.0-9", "6.1.0-9-amd64"] {
        let package = found(version).unwrap().remove(0);
        assert_eq!(
            (&*package.name, &*package.suite, &package.sha256),
            (IMAGE, "sid", &sha256(b"abc")),
            "{version}"
        );
        assert_eq!(std::fs::read(package.download(&provisioner).unwrap().path).unwrap(), b"abc");
    }
    assert_eq!(found("6.1.2"), None);
}

#[test]
fn snapshots_file_is_refused_unless_a_trusted_index_has_its_hash() {
    let (signer, stranger) = (Signer::new(), Signer::new());
    for (files, refusal) in [
        (snapshot(b"abc"), "no signed index of its day lists it. To use it"),
        (signed_snapshot(&stranger, b"abc"), "no good signature"),
        (signed_snapshot(&signer, b"abd"), "its SHA-256 is"),
    ] {
        let (provisioner, _cache) = provisioner_of(files);
        let found = in_snapshot(&provisioner, &Archive::trusting(&provisioner, &signer), &wanted("6.1.27"));
        let error = found.and_then(|found| found.unwrap()[0].download(&provisioner)).err().unwrap();
        assert!(error.to_string().contains(refusal), "{error}");
    }
}

#[test]
fn pinned_package_that_has_left_the_mirror_comes_from_the_snapshot_under_its_pinned_hash() {
    let (provisioner, _cache) = provisioner_of(snapshot(b"abc"));
    let url = format!("{}/pool/gone.deb", provisioner.sites.snapshot);
    let pinned = |content: &[u8]| Package {
        name: IMAGE.into(),
        version: "6.1.27-1".into(),
        url: url.clone(),
        sha256: sha256(content),
        ..Package::default()
    };
    assert_eq!(std::fs::read(pinned(b"abc").download(&provisioner).unwrap().path).unwrap(), b"abc");
    assert!(
        pinned(b"other").download(&provisioner).is_err_and(|error| error.to_string().contains("SHA-256"))
    );
}

#[test]
fn snapshot_is_asked_only_for_what_the_mirror_lacks() {
    let asked = |on_mirror: Error, has_suite: bool| {
        or_from_snapshot(Err(on_mirror), has_suite, || Ok(Some(()))).is_ok()
    };
    assert!(asked(Error::Input("no such version".into()), false));
    assert!(asked(Error::NotFound("no such suite".into()), false));
    assert!(!asked(Error::Input("no such version".into()), true));
    assert!(!asked(Error::Host("no good signature".into()), false));
}

#[test]
fn snapshot_that_fails_is_a_trouble_of_the_host_and_says_nothing_of_the_kernel() {
    let after =
        |failure: Error| or_from_snapshot::<()>(Err(Error::Input("not here".into())), false, || Err(failure));
    assert!(matches!(after(Error::Host("503".into())), Err(Error::Host(why)) if why == "not here. 503"));
    assert!(matches!(after(Error::Input("not signed".into())), Err(Error::Input(_))));
}

/// The packages of one tag in `folder`, among those of other flavours and architectures.
fn mainline(folder: &str) -> Files {
    let name = |kind: &str, rest: &str| format!("linux-{kind}-6.8.0-060800-{rest}.deb");
    let packages = [
        (name("image-unsigned", "lowlatency_6.8.0-060800.1_amd64"), Vec::new()),
        (name("image-unsigned", "generic_6.8.0-060800.1_arm64"), Vec::new()),
        (name("headers", "generic_6.8.0-060800.1_amd64"), Vec::new()),
        (
            name("image-unsigned", "generic_6.8.0-060800.1_amd64"),
            deb("boot/vmlinuz-6.8.0", &tests::bzimage("6.8.0")),
        ),
        (name("modules", "generic_6.8.0-060800.1_amd64"), deb("boot/config-6.8.0", b"CONFIG_NFSD=m")),
    ];
    let lines = |hash: fn(&[u8]) -> String| -> String {
        packages.iter().map(|(name, content)| format!("{}  {name}\n", hash(content))).collect()
    };
    let list =
        format!("# Checksums-Sha1:\n{}\n# Checksums-Sha256:\n{}", lines(|_| SHA1.into()), lines(sha256));
    let files = packages.iter().cloned().chain([("CHECKSUMS".to_owned(), list.into_bytes())]);
    files.map(|(name, content)| (format!("/{folder}/{name}"), content)).collect()
}

#[test]
fn mainline_build_is_found_in_either_layout_with_its_modules_package() {
    for folder in ["v6.8/amd64", "v6.8"] {
        let (provisioner, _cache) = provisioner_of(mainline(folder));
        let kernel = mainline::resolve(&provisioner, "v6.8", false).unwrap();
        assert_eq!(
            (&*kernel.identity.release, kernel.config().unwrap().as_str()),
            ("6.8.0", "CONFIG_NFSD=m")
        );
        assert!(matches!(mainline::resolve(&provisioner, "v6.9", false), Err(Error::Input(_))));
    }
}

#[test]
fn mainline_package_with_another_hash_is_refused() {
    let mut files = mainline("v6.8/amd64");
    files.iter_mut().filter(|(path, _)| path.contains("modules")).for_each(|(_, content)| content.push(0));
    let (provisioner, _cache) = provisioner_of(files);
    assert!(
        mainline::resolve(&provisioner, "v6.8", false)
            .is_err_and(|error| error.to_string().contains("SHA-256"))
    );
}

#[test]
fn mainline_build_with_a_file_missing_counts_as_none() {
    let mut files = mainline("v6.8/amd64");
    files.retain(|path, _| !path.contains("modules"));
    let (provisioner, _cache) = provisioner_of(files);
    assert!(matches!(mainline::resolve(&provisioner, "v6.8", false), Err(Error::Input(_))));
}
