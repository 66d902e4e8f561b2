//! Gets the ELF kernel out of a bzImage. QEMU boots that directly, seconds sooner under emulation.

use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::units::GIB;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, ReadCache, ReadRef};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

pub struct Unpacked {
    pub release: String,
    /// Whether there now is an ELF file with a PVH entry point.
    pub boots_directly: bool,
}

/// `image` is a bzImage, which stays, or an ELF kernel, which is moved to `elf`.
pub fn unpack(image: &Path, elf: &Path) -> Result<Unpacked> {
    let doing = "cannot unpack the kernel";
    let file = File::open(image).or_host(doing)?;
    let mut head = Vec::new();
    (&file).take(64 << 10).read_to_end(&mut head).or_host(doing)?;
    if head.starts_with(b"\x7fELF") {
        fs::rename(image, elf).or_host(doing)?;
        let (release, has_pvh) = inspect(elf).ok_or_else(not_a_kernel)?;
        if !has_pvh {
            return Err(Error::Input(
                "QEMU boots a vmlinux only if it has CONFIG_PVH=y; give the bzImage".into(),
            ));
        }
        return Ok(Unpacked { release, boots_directly: true });
    }
    let header = BootHeader::parse(&head).ok_or_else(not_a_kernel)?;
    if file.metadata().or_host(doing)?.len() < header.payload_at + u64::from(header.payload_length) {
        return Err(Error::Input("the kernel image is cut short".into()));
    }
    let mut payload = vec![0; header.payload_length as usize];
    file.read_exact_at(&mut payload, header.payload_at).or_host(doing)?;
    // With a compression that is not known here (LZO, LZ4, bzip2), the bzImage unpacks itself.
    let boots_directly =
        match extract(&payload, elf).map_err(|error| kmatrix_core::error::blame_file(doing, &error)) {
            Ok(_) => inspect(elf).is_some_and(|(_, has_pvh)| has_pvh),
            Err(Error::Input(_)) => false,
            Err(error) => return Err(error),
        };
    if !boots_directly {
        crate::provision::cache::remove(elf).or_host(doing)?;
    }
    Ok(Unpacked { release: header.release, boots_directly })
}

fn not_a_kernel() -> Error {
    Error::Input("this is not an x86-64 Linux kernel (a bzImage or a vmlinux)".into())
}

/// The fields of the x86 boot protocol that locate the compressed kernel and name its version.
pub struct BootHeader {
    release: String,
    payload_at: u64,
    payload_length: u32,
}

impl BootHeader {
    pub fn parse(head: &[u8]) -> Option<Self> {
        let u16_at = |at: usize| Some(u16::from_le_bytes(*head.get(at..)?.first_chunk()?));
        let u32_at = |at: usize| Some(u32::from_le_bytes(*head.get(at..)?.first_chunk()?));
        let is_64_bit = u16_at(0x236)? & 1 == 1;
        if head.get(0x202..0x206)? != b"HdrS" || !is_64_bit {
            return None;
        }
        Some(Self {
            release: first_word(head.get(usize::from(u16_at(0x20e)?) + 0x200..)?)?,
            payload_at: (u64::from(head[0x1f1]) + 1) * 512 + u64::from(u32_at(0x248)?),
            payload_length: u32_at(0x24c)?,
        })
    }
}

fn first_word(bytes: &[u8]) -> Option<String> {
    let word: String = bytes
        .iter()
        .take(64)
        .take_while(|byte| byte.is_ascii_graphic())
        .map(|byte| char::from(*byte))
        .collect();
    word.starts_with(|c: char| c.is_ascii_digit()).then_some(word)
}

fn extract(payload: &[u8], elf: &Path) -> io::Result<u64> {
    // gzip ends with the unpacked length anyway; after the other formats the build appends it.
    let stream = if payload.starts_with(&[0x1f, 0x8b]) {
        payload
    } else {
        &payload[..payload.len().saturating_sub(4)]
    };
    io::copy(&mut crate::provision::archive::decompress(stream, 2 * GIB)?, &mut File::create(elf)?)
}

/// The release, and whether the PVH entry point is there.
fn inspect(elf: &Path) -> Option<(String, bool)> {
    const XEN_ELFNOTE_PHYS32_ENTRY: u32 = 18;
    const BANNER: &[u8] = b"Linux version ";
    let data = ReadCache::new(File::open(elf).ok()?);
    let parsed = ElfFile64::<LittleEndian, _>::parse(&data).ok()?;
    if object::Object::architecture(&parsed) != object::Architecture::X86_64 {
        return None;
    }
    let mut has_pvh = false;
    for segment in parsed.elf_program_headers() {
        if let Some(notes) = segment.notes(LittleEndian, &data).ok()? {
            has_pvh |= notes
                .flatten()
                .any(|note| note.name() == b"Xen" && note.n_type(LittleEndian).0 == XEN_ELFNOTE_PHYS32_ENTRY);
        }
    }
    let release = parsed.elf_program_headers().iter().find_map(|segment| {
        let (offset, size) = segment.file_range(LittleEndian);
        let bytes = (&data).read_bytes_at(offset, size).ok()?;
        memchr::memmem::find_iter(bytes, BANNER).find_map(|at| first_word(&bytes[at + BANNER.len()..]))
    })?;
    Some((release, has_pvh))
}
