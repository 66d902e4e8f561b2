//! Archives of one file, for tests.

pub fn tarball(path: &str, content: &[u8]) -> Vec<u8> {
    let (mut tarball, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(content.len() as u64);
    header.set_mode(0o644);
    tarball.append_data(&mut header, path, content).unwrap();
    tarball.into_inner().unwrap()
}

pub fn deb(path: &str, content: &[u8]) -> Vec<u8> {
    let (mut package, data) = (ar::Builder::new(Vec::new()), tarball(path, content));
    package.append(&ar::Header::new(b"data.tar".to_vec(), data.len() as u64), data.as_slice()).unwrap();
    package.into_inner().unwrap()
}
