//! The files in an RPM package. A package is a lead, a header with the signatures, a header with the metadata, and then
//! the compressed files. The `rpm` crate reads this too, and would add two dozen crates to every build.

use super::archive::{Body, MAX_UNPACKED, Member, decompress, relative};
use std::collections::HashMap;
use std::io::{self, Read};

/// rpm takes no larger header itself.
const MAX_HEADER: u64 = 256 << 20;
const INDEX_ENTRY: usize = 16;
/// In place of cpio's own header, each file of a v6 package has this and its place in the metadata.
const NAMELESS: &[u8] = b"07070X";

/// From rpm's `rpmtag.h`.
#[derive(Clone, Copy)]
enum Tag {
    Modes = 1030,
    Flags = 1037,
    Devices = 1095,
    Inodes = 1096,
    FolderNumbers = 1116,
    Names = 1117,
    Folders = 1118,
    Sizes = 5008,
}

/// The flag of a file that the package owns and does not hold.
const GHOST: u64 = 1 << 6;

fn damaged() -> io::Error {
    io::Error::other("its RPM header is damaged")
}

struct Header {
    index: Vec<u8>,
    data: Vec<u8>,
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

fn bytes(input: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == length { Ok(bytes) } else { Err(io::Error::other("it is cut short")) }
}

impl Header {
    fn read(file: &mut impl Read, alignment: u64) -> io::Result<Self> {
        let start = bytes(file, 16)?;
        let [magic, entries, data] = [0, 8, 12].map(|at| big_endian(&start[at..at + 4]));
        let index = entries * INDEX_ENTRY as u64;
        if magic != 0x8ead_e801 || index + data > MAX_HEADER {
            return Err(damaged());
        }
        Ok(Self { index: bytes(file, index)?, data: bytes(file, data.next_multiple_of(alignment))? })
    }

    /// The data from a tag's first value on, and how many values it has.
    fn find(&self, tag: Tag) -> Option<(&[u8], usize)> {
        let entry = self.index.chunks(INDEX_ENTRY).find(|entry| big_endian(&entry[..4]) == tag as u64)?;
        let [offset, count] = [8, 12].map(|at| usize::try_from(big_endian(&entry[at..at + 4])).ok());
        Some((self.data.get(offset?..)?, count?))
    }

    fn numbers(&self, tag: Tag, width: usize) -> Vec<u64> {
        let (data, count) = self.find(tag).unwrap_or_default();
        data.chunks_exact(width).take(count).map(big_endian).collect()
    }

    fn strings(&self, tag: Tag) -> Vec<&[u8]> {
        let (data, count) = self.find(tag).unwrap_or_default();
        data.split(|byte| *byte == 0).take(count).collect()
    }
}

/// What the metadata says of the files, in its order.
struct Listed<'a> {
    names: Vec<&'a [u8]>,
    folders: Vec<&'a [u8]>,
    folder_numbers: Vec<u64>,
    modes: Vec<u64>,
    /// Of several hard links, only the last has the content.
    stored_sizes: Vec<u64>,
}

impl<'a> Listed<'a> {
    fn in_header(header: &'a Header) -> Self {
        let [flags, devices, inodes] =
            [Tag::Flags, Tag::Devices, Tag::Inodes].map(|tag| header.numbers(tag, 4));
        let (modes, mut stored_sizes) = (header.numbers(Tag::Modes, 2), header.numbers(Tag::Sizes, 8));
        let mut last_links = HashMap::new();
        for (at, ((mode, flags), file)) in modes.iter().zip(flags).zip(devices.iter().zip(inodes)).enumerate()
        {
            let is_regular = has_type(*mode, libc::S_IFREG) && flags & GHOST == 0;
            let without_content = match is_regular {
                true => last_links.insert(file, at),
                false => (!has_type(*mode, libc::S_IFLNK)).then_some(at),
            };
            without_content.and_then(|at| stored_sizes.get_mut(at)).into_iter().for_each(|size| *size = 0);
        }
        let [names, folders] = [Tag::Names, Tag::Folders].map(|tag| header.strings(tag));
        Self { names, folders, folder_numbers: header.numbers(Tag::FolderNumbers, 4), modes, stored_sizes }
    }

    /// The path, the mode and the stored size of the file whose place is given in hexadecimal.
    fn file(&self, place: &[u8]) -> Option<(Vec<u8>, u32, u64)> {
        let at = usize::from_str_radix(str::from_utf8(place).ok()?, 16).ok()?;
        let folder = self.folders.get(usize::try_from(*self.folder_numbers.get(at)?).ok()?)?;
        let path = [*folder, *self.names.get(at)?].concat();
        Some((path, (*self.modes.get(at)?).try_into().ok()?, *self.stored_sizes.get(at)?))
    }
}

fn has_type(mode: u64, kind: u32) -> bool {
    mode & u64::from(libc::S_IFMT) == u64::from(kind)
}

pub fn walk(mut file: impl Read, visit: &mut dyn FnMut(Member) -> io::Result<()>) -> io::Result<()> {
    bytes(&mut file, 96)?;
    Header::read(&mut file, 8)?;
    let header = Header::read(&mut file, 1)?;
    let (listed, mut payload) = (Listed::in_header(&header), decompress(file, MAX_UNPACKED)?);
    let mut give = |(path, mode, size): (Vec<u8>, u32, u64), content: &mut dyn Read| {
        let has_content = has_type(mode.into(), libc::S_IFREG) && size > 0;
        visit(Member {
            path: relative(&path),
            mode,
            body: if has_content { Body::File(content) } else { Body::Other },
        })
    };
    loop {
        // Both kinds of header, and each file's content, are padded to a multiple of four bytes.
        let start = bytes(&mut payload, 16)?;
        if let Some(place) = start.strip_prefix(NAMELESS) {
            let file @ (.., size) = listed.file(&place[..8]).ok_or_else(damaged)?;
            let mut content = payload.by_ref().take(size);
            give(file, &mut content)?;
            io::copy(&mut content, &mut io::sink())?;
            bytes(&mut payload, size.wrapping_neg() % 4)?;
            continue;
        }
        let mut member = cpio::NewcReader::new(start.as_slice().chain(&mut payload))?;
        let entry = member.entry();
        if entry.is_trailer() {
            return Ok(());
        }
        give((entry.name().into(), entry.mode(), entry.file_size().into()), &mut member)?;
        member.finish()?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(tags: &[(Tag, u32, Vec<u8>)]) -> Vec<u8> {
        let (mut index, mut data) = (Vec::new(), vec![0]);
        for (tag, count, values) in tags {
            index.extend(
                [*tag as u32, 0, data.len().try_into().unwrap(), *count].map(u32::to_be_bytes).concat(),
            );
            data.extend(values);
        }
        let start =
            [0x8ead_e801, 0, tags.len(), data.len()].map(|it| u32::try_from(it).unwrap().to_be_bytes());
        [start.concat(), index, data].concat()
    }

    fn rpm(tags: &[(Tag, u32, Vec<u8>)], payload: &[u8]) -> Vec<u8> {
        [&[0; 96][..], &header(&[]), &[0; 7], &header(tags), payload].concat()
    }

    fn v4() -> Vec<u8> {
        let member = (cpio::NewcBuilder::new("./boot/vmlinuz").mode(0o100_644), io::Cursor::new("image"));
        rpm(&[], &cpio::write_cpio(std::iter::once(member), Vec::new()).unwrap())
    }

    /// A folder, a symbolic link, and two hard links to one file.
    fn v6() -> Vec<u8> {
        let words = |values: [u32; 4]| values.map(u32::to_be_bytes).concat();
        let tags = [
            (Tag::Modes, 4, [0o40_755, 0o120_777, 0o100_644, 0o100_644].map(u16::to_be_bytes).concat()),
            (Tag::Flags, 4, words([0; 4])),
            (Tag::Devices, 4, words([1; 4])),
            (Tag::Inodes, 4, words([1, 2, 3, 3])),
            (Tag::FolderNumbers, 4, words([0, 1, 1, 1])),
            (Tag::Names, 4, b"boot\0link\0twin\0vmlinuz\0".into()),
            (Tag::Folders, 2, b"/\0/boot/\0".into()),
            (Tag::Sizes, 4, [4096, 4, 5, 5].map(u64::to_be_bytes).concat()),
        ];
        let files =
            ["", "twin", "", "image\0\0\0"].iter().zip(0..).map(|(it, at)| format!("07070X{at:08x}\0\0{it}"));
        rpm(&tags, &cpio::newc::trailer(String::from_iter(files).into_bytes()).unwrap())
    }

    fn files_in(package: &[u8]) -> io::Result<String> {
        let mut all = String::new();
        walk(package, &mut |Member { path, body, .. }| {
            all += &format!(" {path}=");
            if let Body::File(content) = body { content.read_to_string(&mut all).map(drop) } else { Ok(()) }
        })?;
        Ok(all)
    }

    #[test]
    fn files_are_found_with_their_names_in_the_payload_or_in_the_header() {
        assert_eq!(files_in(&v4()).unwrap(), " boot/vmlinuz=image");
        assert_eq!(files_in(&v6()).unwrap(), " boot= boot/link= boot/twin= boot/vmlinuz=image");
    }

    #[test]
    fn cut_or_damaged_package_is_refused() {
        for mut package in [v4(), v6()] {
            for length in 0..package.len() - 8 {
                assert!(files_in(&package[..length]).is_err(), "{length}");
            }
            package[96] = 0;
            assert!(files_in(&package).is_err());
        }
    }

    #[test]
    fn package_with_any_one_byte_changed_is_read_or_refused() {
        for package in [v4(), v6()] {
            let changed =
                |(place, byte): (usize, u8)| [&package[..place], &[byte], &package[place + 1..]].concat();
            let changes = (96..package.len()).flat_map(|place| [0, 1, 0x7f, 0xff].map(|byte| (place, byte)));
            assert!(changes.map(changed).filter(|damaged| files_in(damaged).is_err()).count() > 100);
        }
    }
}
