//! The key that appliances and their runner share: a certificate for each, from an authority that is then forgotten.

use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_protocol::appliance::{Credentials, NAME};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
};
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::path::{Path, PathBuf};

/// Only the appliance's half goes into an image, and that half cannot pass for a runner.
#[derive(Serialize, Deserialize)]
pub struct Key {
    pub runner: Credentials,
    pub appliance: Credentials,
}

impl Key {
    /// `given`, or else the user's usual one.
    pub fn place(given: Option<&Path>) -> Result<PathBuf> {
        let settings =
            std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let usual = || {
            Some(
                settings
                    .or_else(|| Some(std::env::home_dir()?.join(".config")))?
                    .join("kmatrix/appliance.key"),
            )
        };
        given.map(Path::to_owned).or_else(usual).ok_or_else(|| {
            Error::Input("there is no home folder for the appliances' key; name a file for it".into())
        })
    }

    pub fn read(file: &Path) -> Result<Self> {
        let doing =
            format!("cannot read the appliances' key {}, which `kmatrix image build` makes", file.display());
        serde_json::from_str(&kmatrix_core::text::read(file, kmatrix_core::units::MIB).or_input(&doing)?)
            .or_input(&doing)
    }

    /// A key that is there is never replaced: images that were made with it would be lost.
    pub fn read_or_make(file: &Path) -> Result<Self> {
        if !file.exists() {
            let doing = format!("cannot write the key {}", file.display());
            let folder = kmatrix_core::text::folder_of(file);
            // A temporary file is open to its owner alone.
            let mut staged = std::fs::create_dir_all(folder)
                .and_then(|()| tempfile::NamedTempFile::new_in(folder))
                .or_host(&doing)?;
            staged
                .write_all(&serde_json::to_vec(&Self::new().or_host(&doing)?).or_host(&doing)?)
                .or_host(&doing)?;
            let _ = staged.persist_noclobber(file);
        }
        Self::read(file)
    }

    /// The certificates are good for all time, since an appliance's clock may say anything.
    fn new() -> Result<Self, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.distinguished_name.push(DnType::CommonName, "kmatrix");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let issue = |name: &str, purpose: ExtendedKeyUsagePurpose| {
            let (mut certificate, key) = (CertificateParams::new([name.to_owned()])?, KeyPair::generate()?);
            certificate.extended_key_usages = vec![purpose];
            let certificate = certificate.signed_by(&key, &authority)?.der().to_vec();
            Ok::<_, rcgen::Error>(Credentials {
                authority: authority.der().to_vec(),
                certificate,
                key: key.serialize_der(),
            })
        };
        Ok(Self {
            runner: issue("runner.invalid", ExtendedKeyUsagePurpose::ClientAuth)?,
            appliance: issue(NAME, ExtendedKeyUsagePurpose::ServerAuth)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::net::UnixStream;

    fn is_obeyed(runner: &Credentials, appliance: &Credentials) -> bool {
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        for end in [&ours, &theirs] {
            end.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
        }
        let mut client = runner.connect().unwrap();
        // Its end stays open, for the server's last words of the handshake.
        let _caller = std::thread::spawn(move || (client.complete_io(&mut theirs).is_ok(), theirs));
        let mut server = appliance.accept().unwrap();
        server.complete_io(&mut ours).is_ok() && !server.is_handshaking()
    }

    #[test]
    fn appliance_obeys_its_runner_and_neither_a_stranger_nor_another_appliance() {
        let [ours, other] = [Key::new().unwrap(), Key::new().unwrap()];
        let trusting_stranger = Credentials { authority: ours.runner.authority.clone(), ..other.runner };
        let callers = [&ours.runner, &trusting_stranger, &ours.appliance];
        assert_eq!(callers.map(|caller| is_obeyed(caller, &ours.appliance)), [true, false, false]);
    }
}
