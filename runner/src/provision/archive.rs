//! Reads compressed streams and packages. Nothing in them is trusted: callers get names and bytes,
//! and choose for themselves where to put them.

use crate::context::Context;
use kmatrix_core::error::{Result, blame_file};
use kmatrix_core::units::{Bytes, GIB};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// What any one stream may unpack to.
pub const MAX_UNPACKED: u64 = 16 * GIB;

/// Unpacks gzip, xz, zstd or lzma, told by its first bytes; anything else passes through.
pub fn decompress<'a>(input: impl Read + 'a, limit: u64) -> io::Result<impl Read + 'a> {
    let mut input = BufReader::with_capacity(1 << 16, input);
    let inner: Box<dyn Read + 'a> = match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] | [0x5d, 0, 0, ..] => {
            let stream = liblzma::stream::Stream::new_auto_decoder(GIB, liblzma::stream::CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(input)?),
        [b'B', b'Z', b'h', ..] => {
            return Err(io::Error::other("bzip2 is not supported; use xz, zstd or gzip"));
        }
        _ => Box::new(input),
    };
    Ok(Limited { inner, left: limit, limit })
}

struct Limited<R> {
    inner: R,
    left: u64,
    limit: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let over = || io::Error::other(format!("it unpacks to more than the limit of {}", Bytes(self.limit)));
        self.left = self.left.checked_sub(length as u64).ok_or_else(over)?;
        Ok(length)
    }
}

pub fn decompressed(input: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decompress(input, limit)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// One thing in a package. Its path has no leading `/` or `./`.
pub struct Member<'a> {
    pub path: String,
    pub mode: u32,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    File(&'a mut dyn Read),
    Symlink(String),
    HardLink(String),
    Other,
}

pub(super) fn relative(path: &[u8]) -> String {
    String::from_utf8_lossy(path).trim_start_matches("./").trim_start_matches('/').to_owned()
}

/// Calls `visit` for everything that a package would install.
pub fn walk_package(
    context: &Context,
    package: &Path,
    mut visit: impl FnMut(Member) -> io::Result<()>,
) -> Result<()> {
    let mut visit = |member: Member| context.check().map_err(io::Error::other).and_then(|()| visit(member));
    let mut walk = || {
        let mut file = BufReader::new(File::open(package)?);
        match file.fill_buf()? {
            start if start.starts_with(b"!<arch>\n") => walk_deb(file, &mut visit),
            [0xed, 0xab, 0xee, 0xdb, ..] => super::rpm::walk(file, &mut visit),
            _ => Err(io::Error::other("it is not a .deb or .rpm package")),
        }
    };
    walk().or_else(|error| {
        context.check()?;
        Err(blame_file(format_args!("cannot unpack {}", package.display()), &error))
    })
}

/// The script that dpkg would run after unpacking a `.deb`. It is empty if there is none.
pub fn install_script(package: &Path) -> io::Result<String> {
    let mut outer = ar::Archive::new(BufReader::new(File::open(package)?));
    while let Some(part) = outer.next_entry().transpose()? {
        if !part.header().identifier().starts_with(b"control.tar") {
            continue;
        }
        for entry in tar::Archive::new(decompress(part, 64 << 20)?).entries()? {
            let (mut entry, mut script) = (entry?, Vec::new());
            if relative(&entry.path_bytes()) == "postinst" {
                return entry.read_to_end(&mut script).map(|_| String::from_utf8_lossy(&script).into_owned());
            }
        }
        break;
    }
    Ok(String::new())
}

fn walk_deb(file: impl Read, visit: &mut dyn FnMut(Member) -> io::Result<()>) -> io::Result<()> {
    let mut outer = ar::Archive::new(file);
    while let Some(part) = outer.next_entry().transpose()? {
        if !part.header().identifier().starts_with(b"data.tar") {
            continue;
        }
        for entry in tar::Archive::new(decompress(part, MAX_UNPACKED)?).entries()? {
            let mut entry = entry?;
            let (path, mode) = (relative(&entry.path_bytes()), entry.header().mode()?);
            let target = entry.link_name_bytes().unwrap_or_default().into_owned();
            let body = match entry.header().entry_type() {
                tar::EntryType::Regular => Body::File(&mut entry),
                tar::EntryType::Symlink => Body::Symlink(String::from_utf8_lossy(&target).into_owned()),
                tar::EntryType::Link => Body::HardLink(relative(&target)),
                _ => Body::Other,
            };
            visit(Member { path, mode, body })?;
        }
        return Ok(());
    }
    Err(io::Error::other("it has no data.tar, so it is cut short or not a package"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decompression_stops_at_its_limit() {
        let packed = zstd::encode_all(&[0; 5000][..], 3).unwrap();
        assert_eq!(decompressed(packed.as_slice(), 5000).unwrap().len(), 5000);
        assert!(decompressed(packed.as_slice(), 4096).unwrap_err().to_string().contains("limit of 4K"));
    }
}
