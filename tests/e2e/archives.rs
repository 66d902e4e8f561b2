//! Ubuntu's mainline builds and Debian's snapshot archive, as a server on loopback that is laid out like them and has
//! Debian's kernels in its packages.

use crate::bisect_ranges::{SIGNAL, hash_of, result, set_up};
use crate::sandbox::{Sandbox, sh};
use crate::test_server::{response, serve};
use serde_json::json;

/// Makes a `.deb` of these top `folders` of a kernel, `boot` and `lib`, with the modules that a plain cell needs.
pub fn pack(sandbox: &Sandbox, kernel: &str, deb: &str, folders: &str) {
    let kernel = Sandbox::new("").kernel(kernel).display().to_string();
    let script = format!(
        "mkdir -p \"$(dirname {deb})\" pack/boot pack/lib/modules/any/kernel; cd pack
         cp '{kernel}/bzImage' boot/vmlinuz-any; cp '{kernel}/config' boot/config-any
         for name in $(cd '{kernel}/modules'; ls -d nfs* sunrpc lockd grace *rpc*gss* virtio* *failover fscache netfs dns_resolver rng_core || true); do
             cp \"{kernel}/modules/$name\" lib/modules/any/kernel/$name.ko
         done
         tar -cf data.tar {folders}; echo 2.0 > debian-binary; ar rc ../{deb} debian-binary data.tar; cd ..; rm -r pack"
    );
    sh(&sandbox.path(""), &script);
}

/// From here on, the folder `www` is every archive.
fn serve_archives(sandbox: &mut Sandbox) {
    let root = sandbox.path("www");
    let url = serve(move |path| {
        let path = root.join(&path[1..]);
        let file = if path.is_dir() { path.join("index") } else { path };
        std::fs::read(file).map_or_else(|_| response(404, b""), |body| response(200, &body))
    });
    let names = ["KMATRIX_MIRROR", "KMATRIX_ARCHIVE", "KMATRIX_SNAPSHOT", "KMATRIX_MAINLINE"];
    sandbox.environment.extend(names.map(|name| (name, url.clone())));
    sandbox.environment.push(("no_proxy", "127.0.0.1".into()));
    sandbox.set_path("KMATRIX_CACHE", &sandbox.path("cache"));
}

/// Each release is a tag of the repository too, on the commit of that subject.
fn release(sandbox: &Sandbox, tag: &str, commit: &str, kernel: Option<&str>) {
    sh(&sandbox.path("linux"), &format!("git tag {tag} {commit}"));
    let Some(kernel) = kernel else { return };
    for (kind, folder) in [("image-unsigned", "boot"), ("modules", "lib")] {
        pack(sandbox, kernel, &format!("www/{tag}/amd64/linux-{kind}-{tag}-generic_1_amd64.deb"), folder);
    }
    sh(&sandbox.path(&format!("www/{tag}/amd64")), "sha256sum *.deb > CHECKSUMS");
}

#[test]
#[ignore = "slow: two bisections in one"]
fn prebuilt_releases_narrow_the_range_and_only_that_is_built() {
    let mut sandbox = set_up();
    let (old, new) = (Some("debian-6.1"), Some("debian-6.12"));
    let releases = [
        ("v6.0", "start", old),
        ("v6.1", "a", old),
        ("v6.2-rc1", "mended", None),
        ("v6.2", "merge", new),
        ("v6.3", "last", None),
    ];
    releases.into_iter().for_each(|(tag, commit, kernel)| release(&sandbox, tag, commit, kernel));
    serve_archives(&mut sandbox);
    let found = result(
        &sandbox,
        &format!("m.yaml --repo linux --good start --bad last {SIGNAL} --prebuilt --out run"),
        0,
    );
    assert_eq!(
        (&found["culprits"][0]["subject"], &found["good"]["subject"], &found["bad"]["subject"]),
        (&json!("culprit"), &json!("a"), &json!("merge"))
    );
    let journals = sandbox.read("run/v6.1..v6.2/journal.jsonl") + &sandbox.read("run/journal.jsonl");
    assert_eq!(
        ["start", "a", "last"].map(|commit| journals.contains(&hash_of(&sandbox, commit))),
        [false, true, false]
    );

    sandbox.go_offline();
    let again = sandbox
        .kmatrix("bisect --resume run")
        .exits(0)
        .says("Ubuntu's prebuilt releases from v6.0 to v6.2")
        .says("--prebuilt")
        .says("outside v6.0..v6.2");
    println!("{}", again.stdout);
    assert_eq!(sandbox.read("run/v6.1..v6.2/journal.jsonl") + &sandbox.read("run/journal.jsonl"), journals);
}

#[test]
#[ignore = "slow: three bisections in one"]
fn prebuilt_releases_that_differ_where_the_built_ones_do_not_blame_no_commit() {
    let mut sandbox = set_up();
    release(&sandbox, "v6.0", "start", Some("debian-6.1"));
    release(&sandbox, "v6.1", "a", Some("debian-6.12"));
    serve_archives(&mut sandbox);
    let command =
        format!("bisect m.yaml --repo linux --good start --bad mended {SIGNAL} --prebuilt --out run");
    println!(
        "{}",
        sandbox.kmatrix(&command).exits(5).says("built from source, v6.0 and v6.1 do not differ").stdout
    );
    let result = sandbox.read_json("run/result.json");
    let remark = result["remark"].as_str().unwrap();
    assert!(
        result["culprits"] == json!([])
            && remark.contains("Ubuntu's builds do differ")
            && remark.contains("--config distro")
    );
}

#[test]
#[ignore = "slow: two bisections in one"]
fn prebuilt_release_whose_tag_does_not_build_leaves_the_whole_range_to_search() {
    let mut sandbox = set_up();
    release(&sandbox, "v6.0", "broken", Some("debian-6.1"));
    release(&sandbox, "v6.1", "merge", Some("debian-6.12"));
    serve_archives(&mut sandbox);
    let command =
        format!("bisect m.yaml --repo linux --good a --bad merge --first-parent {SIGNAL} --prebuilt");
    sandbox.kmatrix(&command).exits(0).says("v6.0 and v6.1 are of no use").says("(\"merge\")\n  by");
}

#[test]
#[ignore = "slow: packs and unpacks a kernel"]
fn version_that_has_left_the_mirror_boots_from_the_snapshot_archive() {
    let mut sandbox =
        Sandbox::new("kernels: {gone: {debian: 6.1.27-1}}\nclient.kernel: gone\nserver.kernel: gone");
    pack(&sandbox, "debian-6.1", "image.deb", "boot lib");
    let hash = sh(
        &sandbox.path(""),
        "hash=$(sha1sum < image.deb | cut -c-40); mkdir -p www/file; mv image.deb www/file/$hash; echo $hash",
    );
    let name = "linux-image-6.1.0-9-amd64-unsigned";
    // The mirror as it was on that day, with its index signed by a key of the test's.
    let day = "www/archive/debian-security/20230508T210000Z";
    let script = format!(
        r#"export GNUPGHOME=$PWD/gpg; mkdir -m 700 gpg; trap 'gpgconf --kill gpg-agent' EXIT
           gpg -q --batch --passphrase '' --quick-gen-key mirror ed25519 sign; gpg --export > keys.gpg
           mkdir -p {day}/dists/bookworm-security/main/binary-amd64; cp www/file/{hash} {day}/k.deb; cd {day}/dists/*
           index=main/binary-amd64/Packages.xz; sum() {{ sha256sum < $1 | cut -c-64; }}
           printf 'Package: {name}\nVersion: 6.1.27-1\nFilename: k.deb\nSHA256: %s\n' $(sum ../../k.deb) | xz > $index
           printf 'Codename: bookworm-security\nSHA256:\n %s 1 %s\n' $(sum $index) $index | gpg --clearsign > InRelease"#
    );
    sh(&sandbox.path(""), &script);
    sandbox.set_path("KMATRIX_KEYRING", &sandbox.path("keys.gpg"));
    for (path, item) in [
        (
            format!("file/{hash}/info"),
            json!({"archive_name": "debian-security", "first_seen": "20230508T210000Z"}),
        ),
        ("package/linux/index".to_owned(), json!({"version": "6.1.27-1"})),
        ("package/linux/6.1.27-1/binpackages".to_owned(), json!({"name": name, "version": "6.1.27-1"})),
        (format!("binary/{name}/6.1.27-1/binfiles"), json!({"architecture": "amd64", "hash": hash})),
    ] {
        sandbox.write(&format!("www/mr/{path}"), json!({"result": [item]}).to_string());
    }
    serve_archives(&mut sandbox);
    println!("{}", sandbox.run().exits(0).says("6.1.27-1").stderr);
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 2);

    // With neither the cache nor the index, the hash that the run recorded vouches for the package.
    sh(&sandbox.path(""), "rm -r cache www/archive");
    sandbox.kmatrix("run --resume run --rounds 2").exits(0);
    assert_eq!(sandbox.export().rows("metric=throughput valid=true").len(), 4);
    sandbox.kmatrix("run m.yaml --out other").exits(4).says("no signed index of its day");

    // A package that is still in the cache needs no server at all.
    sh(&sandbox.path(""), "rm -r cache/kernels www");
    sandbox.kmatrix("run --resume run").exits(0);
}
