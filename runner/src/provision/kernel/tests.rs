//! Getting several kernels from a server on loopback.

use super::*;
use crate::provision::cache::sha256;
use crate::provision::test_server::{response, serve, serve_together};
use kmatrix_core::error::Error;

/// The least that passes for a bzImage: a boot header that names a release, and no payload.
pub(super) fn bzimage(release: &str) -> Vec<u8> {
    let mut image = vec![0; 0x400];
    image[0x202..0x206].copy_from_slice(b"HdrS");
    // The release is this many 256-byte blocks past 0x200.
    image[0x20f] = 1;
    // The flag of a 64-bit kernel.
    image[0x236] = 1;
    image[0x300..][..release.len()].copy_from_slice(release.as_bytes());
    image
}

fn kernel_at(server: &str, release: &str) -> KernelSpec {
    let image = Location::Url { url: format!("{server}/{release}"), sha256: sha256(&bzimage(release)) };
    KernelSpec { name: release.into(), source: KernelSource::Image { image, modules: None } }
}

fn releases(server: &str, wanted: &[&str]) -> Result<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let specs: Vec<KernelSpec> = wanted.iter().map(|release| kernel_at(server, release)).collect();
    let kernels = resolve_all(&Provisioner::for_test(folder.path()), &Vec::from_iter(&specs), false)?;
    Ok(kernels.into_iter().map(|kernel| kernel.identity.release).collect())
}

#[test]
fn prebuilt_kernels_are_downloaded_side_by_side() {
    let server = serve_together(2, |path| response(200, &bzimage(&path[1..])));
    assert_eq!(releases(&server, &["6.12", "6.1", "6.12"]).unwrap(), ["6.12", "6.1", "6.12"]);
}

#[test]
fn missing_kernel_is_reported_and_not_the_download_that_it_cancelled() {
    let server = serve(|path| match path {
        "/6.1" => response(404, b""),
        _ => response(503, b""),
    });
    let error = releases(&server, &["6.12", "6.1"]).unwrap_err();
    assert!(matches!(&error, Error::NotFound(why) if why.starts_with("kernel `6.1`")), "{error}");
}

#[test]
fn packages_of_two_kernels_are_refused_as_one() {
    let folder = tempfile::tempdir().unwrap();
    let package = |release: &str| {
        let (path, image) = (folder.path().join(release), format!("boot/vmlinuz-{release}"));
        std::fs::write(&path, crate::provision::test_archives::deb(&image, &bzimage(release))).unwrap();
        Location::Path { path, sha256: None }
    };
    let spec =
        KernelSpec { name: "k".into(), source: KernelSource::Package(["6.1", "6.12"].map(package).into()) };
    let error =
        resolve_all(&Provisioner::for_test(&folder.path().join("cache")), &[&spec], false).err().unwrap();
    assert!(error.to_string().contains("hold several kernels (6.1, 6.12)"), "{error}");
}
