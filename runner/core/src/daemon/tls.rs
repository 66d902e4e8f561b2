//! tlshd, which does the handshakes of TLS for the kernel on both sides.

use super::{Daemon, Secret, host_files, running};
use crate::matrix::{Settings, Xprtsec};
use crate::recipe::ToolSet;
use crate::role::Role;
use kmatrix_protocol::{DaemonSetup, Feature};

const CONFIG: &str = "/run/tls/tlshd.conf";
const AUTHORITY: &str = "/run/tls/authority.pem";
const CERTIFICATE: &str = "/run/tls/certificate.pem";
const KEY: &str = "/run/tls/key.pem";

pub fn tlshd(role: Role, _: &str, settings: &Settings) -> Option<Daemon> {
    if settings.mount.xprtsec == Xprtsec::None {
        return None;
    }
    let config = format!(
        "[authenticate.{role}]\nx509.truststore={AUTHORITY}\nx509.certificate={CERTIFICATE}\nx509.private_key={KEY}\n"
    );
    let setup = DaemonSetup {
        sign_of_support: Some(("/proc/net/tls_stat".into(), Feature::Tls)),
        folders: vec!["/run/tls".into()],
        files: [host_files(settings), vec![(CONFIG.into(), config)]].concat(),
        // It complains of a certificate that not all can read.
        script: Some(format!("chmod 644 {AUTHORITY} {CERTIFICATE}")),
        ..running(&format!("/usr/sbin/tlshd -s -c {CONFIG}"))
    };
    let secrets =
        vec![(AUTHORITY, Secret::Authority), (CERTIFICATE, Secret::Certificate), (KEY, Secret::Key)];
    Some(Daemon { secrets, ..Daemon::new(ToolSet::Tlshd, setup) })
}
