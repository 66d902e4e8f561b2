//! The two side services of NFSv2 and v3, as small as they can be: rpcbind and MOUNT.

use anyhow::{Context, Result};
use kmatrix_protocol::MOUNT_PORT;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

/// From a version and a procedure to the encoded result, or `None` if there is no such procedure.
type Service = Arc<dyn Fn(u32, u32) -> Option<Vec<u8>> + Send + Sync>;

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

/// Agrees to every registration. Clients are told the ports, so nobody looks one up.
pub fn start_rpcbind() -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 111)).context("cannot listen as rpcbind")?;
    let service = |_version: u32, procedure: u32| match procedure {
        0 => Some(Vec::new()),
        1 | 2 => Some(words(&[1])),
        _ => None,
    };
    listen(move || Ok(listener.accept()?.0), Arc::new(service));
    // Programs built on libtirpc register here.
    std::fs::create_dir_all("/run")?;
    let local = std::os::unix::net::UnixListener::bind("/run/rpcbind.sock")?;
    listen(move || Ok(local.accept()?.0), Arc::new(service));
    Ok(())
}

/// Gives every client the root of the one export.
pub fn start_mountd(mut handle_v2: Vec<u8>, handle_v3: Vec<u8>) -> Result<()> {
    const AUTH_SYS: u32 = 1;
    handle_v2.resize(32, 0);
    let mounted_v2 = [words(&[0]), handle_v2].concat();
    let mut mounted_v3 = [words(&[0, handle_v3.len().try_into()?]), handle_v3].concat();
    mounted_v3.resize(mounted_v3.len().next_multiple_of(4), 0);
    mounted_v3.extend(words(&[1, AUTH_SYS]));
    let listener = crate::network::listen(MOUNT_PORT)?;
    let service = move |version: u32, procedure: u32| match (procedure, version) {
        (0 | 3 | 4, _) => Some(Vec::new()),
        (1, 3) => Some(mounted_v3.clone()),
        (1, _) => Some(mounted_v2.clone()),
        _ => None,
    };
    listen(move || Ok(listener.accept()?.0), Arc::new(service));
    Ok(())
}

fn listen<S: Read + Write + Send + 'static>(
    accept: impl Fn() -> io::Result<S> + Send + 'static,
    service: Service,
) {
    std::thread::spawn(move || {
        for stream in std::iter::repeat_with(accept).flatten() {
            let service = service.clone();
            std::thread::spawn(move || converse(stream, &service));
        }
    });
}

fn converse(mut stream: impl Read + Write, service: &Service) -> io::Result<()> {
    const LAST_FRAGMENT: u32 = 1 << 31;
    const LONGEST_CALL: u32 = 4096;
    loop {
        let mut mark = [0; 4];
        stream.read_exact(&mut mark)?;
        let length = u32::from_be_bytes(mark) & !LAST_FRAGMENT;
        if length > LONGEST_CALL {
            return Ok(());
        }
        let mut call = vec![0; length as usize];
        stream.read_exact(&mut call)?;
        let Some(reply) = reply_to(&call, service) else { return Ok(()) };
        let length = u32::try_from(reply.len()).map_err(io::Error::other)?;
        stream.write_all(&[words(&[LAST_FRAGMENT | length]), reply].concat())?;
    }
}

/// The messages of RFC 5531, as far as they are needed.
fn reply_to(call: &[u8], service: &Service) -> Option<Vec<u8>> {
    const REPLY: u32 = 1;
    const PROC_UNAVAIL: u32 = 3;
    let word = |index: usize| Some(u32::from_be_bytes(call.get(index * 4..index * 4 + 4)?.try_into().ok()?));
    let (xid, version, procedure) = (word(0)?, word(4)?, word(5)?);
    let accepted = |status: u32| words(&[xid, REPLY, 0, 0, 0, status]);
    Some(
        service(version, procedure)
            .map_or_else(|| accepted(PROC_UNAVAIL), |result| [accepted(0), result].concat()),
    )
}
