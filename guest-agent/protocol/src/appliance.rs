//! What an appliance is told by its image, and the TLS over which it and a runner speak.

use crate::{Cause, Endpoint, Mac, Reply, Request, encode};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::{ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection};
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};

/// The file in the initramfs that makes the agent an appliance's. It holds a [`Config`] as one frame.
pub const CONFIG: &str = "/appliance";
/// The name in an appliance's certificate. The key vouches for it, whatever its address.
pub const NAME: &str = "appliance.invalid";
/// On the kernel's command line, this is followed by a word that sets one kexec apart from all others.
pub const TOKEN: &str = "kmatrix.boot=";

/// What an agent gives in its greeting. It is a hash of one of each message that an image's agent speaks, so it changes
/// just when one of those does, and the runner then turns older images away.
pub fn version() -> u32 {
    /// The hash at the time when the version was the number 1.
    const FIRST: u32 = 0x6dd8_5de7;
    let word = || "x".to_owned();
    let requests = [
        Request::Inventory,
        Request::Upload(BootFile::Kernel, vec![7]),
        Request::Upload(BootFile::Initramfs, vec![7]),
        Request::Kexec { cmdline: word() },
        Request::Reboot,
    ];
    let replies = [
        Reply::Done,
        Reply::Failed(word()),
        Reply::FailedBecause(Cause::NoSuchFile, word()),
        Reply::Inventory(Inventory { token: Some(word()), drivers: vec![word()] }),
    ];
    let bytes = encode(&(requests, replies)).unwrap_or_default();
    bytes.iter().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into())) ^ FIRST ^ 1
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    pub port: u16,
    /// `None` for DHCP.
    pub address: Option<Endpoint>,
    /// The management port. `None` for the first that works.
    pub card: Option<Mac>,
    /// What every kernel on this machine needs, such as its consoles.
    pub cmdline: String,
    pub credentials: Credentials,
}

impl Config {
    /// A kernel unpacks one archive after another, so this makes any initramfs an appliance's.
    pub fn append_to(&self, initramfs: impl Write) -> io::Result<()> {
        let mut frame = Vec::new();
        crate::send(&mut frame, self)?;
        let length = frame.len().try_into().map_err(io::Error::other)?;
        let mut member = cpio::NewcBuilder::new(&CONFIG[1..]).mode(0o100_600).write(initramfs, length);
        member.write_all(&frame)?;
        cpio::newc::trailer(member.finish()?).map(drop)
    }
}

/// One side's, in DER.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub authority: Vec<u8>,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// `None` in the image's own kernel.
    pub token: Option<String>,
    /// The modules that drive its network cards.
    pub drivers: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum BootFile {
    Kernel,
    Initramfs,
}

#[expect(
    deprecated,
    reason = "ring builds in seconds and links statically, and what is sent is no lasting secret"
)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

type Parts = (Arc<RootCertStore>, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Credentials {
    fn parts(&self) -> Result<Parts, rustls::Error> {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.clone().into())?;
        Ok((
            roots.into(),
            vec![self.certificate.clone().into()],
            PrivatePkcs8KeyDer::from(self.key.clone()).into(),
        ))
    }

    /// The appliance's end, which takes only a runner with a certificate from the same authority.
    pub fn accept(&self) -> Result<ServerConnection, rustls::Error> {
        let ((roots, chain, key), provider) = (self.parts()?, provider());
        let verifier =
            rustls::server::WebPkiClientVerifier::builder_with_provider(roots, provider.clone()).build();
        let verifier = verifier.map_err(|error| rustls::Error::General(error.to_string()))?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?;
        ServerConnection::new(config.with_client_cert_verifier(verifier).with_single_cert(chain, key)?.into())
    }

    pub fn connect(&self) -> Result<ClientConnection, rustls::Error> {
        let ((roots, chain, key), provider) = (self.parts()?, provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?;
        let name = NAME.try_into().map_err(|_| rustls::Error::UnsupportedNameType)?;
        ClientConnection::new(
            config.with_root_certificates(roots).with_client_auth_cert(chain, key)?.into(),
            name,
        )
    }
}

/// Carries bytes both ways between a TLS connection, past its handshake, and `plain`, until either ends.
/// A TLS stream cannot be read by one thread while another writes it, and a socket can.
pub fn bridge(mut tls: Connection, wire: TcpStream, plain: UnixStream) -> io::Result<()> {
    wire.set_read_timeout(None)?;
    tls.set_buffer_limit(None);
    let shared = Arc::new((Mutex::new(tls), wire, plain));
    for carry in [inward, outward] {
        let shared = shared.clone();
        std::thread::spawn(move || {
            let (tls, wire, plain) = &*shared;
            let _ = carry(tls, wire, plain);
            let _ = (wire.shutdown(Shutdown::Both), plain.shutdown(Shutdown::Both));
        });
    }
    Ok(())
}

fn inward(tls: &Mutex<Connection>, mut wire: &TcpStream, mut plain: &UnixStream) -> io::Result<()> {
    let (mut buffer, mut length) = (vec![0; 64 << 10], 0);
    loop {
        let (mut sealed, mut opened) = (&buffer[..length], Vec::new());
        let mut tls = tls.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            tls.process_new_packets().map_err(io::Error::other)?;
            // It ends with an error that says that there is no more for now.
            let _ = tls.reader().read_to_end(&mut opened);
            if sealed.is_empty() || tls.read_tls(&mut sealed)? == 0 {
                break;
            }
        }
        drop(tls);
        plain.write_all(&opened)?;
        length = wire.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
    }
}

fn outward(tls: &Mutex<Connection>, mut wire: &TcpStream, mut plain: &UnixStream) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = plain.read(&mut buffer)? {
        let (mut tls, mut sealed) = (tls.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
        tls.writer().write_all(&buffer[..length])?;
        while tls.wants_write() {
            tls.write_tls(&mut sealed)?;
        }
        drop(tls);
        wire.write_all(&sealed)?;
    }
    Ok(())
}
