//! A Kerberos realm for one trial: MIT's KDC and gssproxy on the server, and rpc.gssd on each client.
//! On NFSv4.0 the server calls its clients back over connections of their own, so there each node has both.
//!
//! The KDC draws random keys, and the runner carries the clients' keytab to them over the agents' channels.

use super::{Daemon, host_files, running};
use crate::addresses;
use crate::matrix::{Sec, Settings, Version};
use crate::recipe::ToolSet;
use crate::role::Role;
use kmatrix_protocol::{DaemonSetup, Feature, PIPEFS};

const REALM: &str = "KMATRIX.TEST";
/// Every kernel has this one, so all are compared on the same cipher.
const CIPHER: &str = "aes256-cts-hmac-sha1-96";
const FOLDER: &str = "/run/kerberos";
const SERVERS_KEYTAB: &str = "/etc/krb5.keytab";
const CLIENTS_KEYTAB: &str = "/run/kerberos/clients.keytab";

/// The node's keytab, if it runs a daemon that is `usually_on` one side.
fn keytab_of(role: Role, usually_on: Role, settings: &Settings) -> Option<&'static str> {
    let runs = role == usually_on || settings.mount.vers == Version::V4_0;
    let keytab = if role == Role::Server { SERVERS_KEYTAB } else { CLIENTS_KEYTAB };
    (runs && settings.mount.sec != Sec::Sys).then_some(keytab)
}

/// A daemon that may be the first on its node, with the files that all of Kerberos reads.
fn with_realm(tools: ToolSet, setup: DaemonSetup, settings: &Settings) -> Daemon {
    // The clocks may be far apart: an appliance's can say anything, and counted instructions drive a guest's.
    let config = format!(
        "[libdefaults]
         default_realm = {REALM}
         dns_canonicalize_hostname = false
         rdns = false
         qualify_shortname = \"\"
         permitted_enctypes = {CIPHER}
         clockskew = 1000000000
         [realms]
         {REALM} = {{
         kdc = server
         database_name = {FOLDER}/database
         key_stash_file = {FOLDER}/stash
         supported_enctypes = {CIPHER}:normal
         auth_to_local = RULE:[2:$1](nfs)s/.*/root/
         }}
         [logging]
         kdc = STDERR\n"
    );
    let config = config.lines().map(|line| format!("{}\n", line.trim())).collect();
    let setup = DaemonSetup {
        sign_of_support: Some(("/proc/net/rpc/use-gss-proxy".into(), Feature::Kerberos)),
        folders: vec![FOLDER.into(), "/var/tmp".into()],
        files: [host_files(settings), vec![("/etc/krb5.conf".into(), config)], setup.files].concat(),
        ..setup
    };
    Daemon::new(tools, setup)
}

pub fn kdc(role: Role, name: &str, settings: &Settings) -> Option<Daemon> {
    let keytab = keytab_of(role, Role::Server, settings).filter(|_| role == Role::Server)?;
    let clients = addresses::clients(settings).map(|(name, _)| name);
    let add =
        |host: &str, keytab: &str| format!("addprinc -randkey nfs/{host}\nktadd -k {keytab} nfs/{host}\n");
    let commands = add(name, keytab) + &String::from_iter(clients.map(|client| add(&client, CLIENTS_KEYTAB)));
    // The master password guards nothing, since the database never leaves the guest's memory. kadmin.local ends
    // well whatever became of its commands.
    let script = format!(
        "kdb5_util create -s -P unguarded > /dev/null
         kadmin.local > /dev/null <<END\n{commands}END
         test -s {CLIENTS_KEYTAB}"
    );
    let setup = DaemonSetup { script: Some(script), ..running("/usr/sbin/krb5kdc -n") };
    Some(Daemon { file_for_clients: Some(CLIENTS_KEYTAB), ..with_realm(ToolSet::Kdc, setup, settings) })
}

pub fn gssproxy(role: Role, _: &str, settings: &Settings) -> Option<Daemon> {
    let keytab = keytab_of(role, Role::Server, settings)?;
    let config = format!(
        "[service/nfs-server]\nmechs = krb5\nsocket = /run/gssproxy.sock\n\
         cred_store = keytab:{keytab}\ntrusted = yes\nkernel_nfsd = yes\neuid = 0\n"
    );
    let setup = DaemonSetup {
        folders: ["/var/lib/gssproxy/clients", "/var/lib/gssproxy/rcache"].map(str::to_owned).into(),
        files: vec![(format!("{FOLDER}/gssproxy.conf"), config)],
        ..running(&format!("/usr/sbin/gssproxy -i -c {FOLDER}/gssproxy.conf -C /var/lib/gssproxy/clients"))
    };
    Some(Daemon::new(ToolSet::Gssproxy, setup))
}

pub fn gssd(role: Role, _: &str, settings: &Settings) -> Option<Daemon> {
    let keytab = keytab_of(role, Role::Client, settings)?;
    let setup = DaemonSetup {
        // If it looks just as the kernel makes a mount's two pipes, it takes the old one. That names no cipher, so
        // it would ask for DES, and the mount would be refused.
        files: vec![("/etc/nfs.conf".into(), format!("[gssd]\nallowed-enctypes={CIPHER}\n"))],
        // It first opens the keytab at a mount.
        ..running(&format!("/usr/sbin/rpc.gssd -f -p {PIPEFS} -k {keytab}"))
    };
    Some(with_realm(ToolSet::Gssd, setup, settings))
}
