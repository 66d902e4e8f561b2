//! The certificates and keys of one trial. They go to its nodes, and into no file of the host's.

use crate::trial::cluster::{Cluster, NodeReply, Stop};
use kmatrix_core::daemon::Secret;
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::matrix::{Settings, Xprtsec};
use kmatrix_core::role::Role;
use kmatrix_core::topology::{self, NodeId, Topology};
use kmatrix_protocol::{Reply, Request};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

#[derive(Default)]
pub struct TrialKeys {
    authority: String,
    /// Each node's certificate and key.
    of_nodes: Vec<(String, String)>,
}

impl TrialKeys {
    pub fn new(settings: &Settings, topology: &Topology) -> Result<Self> {
        if settings.mount.xprtsec == Xprtsec::None {
            return Ok(Self::default());
        }
        let (authority, of_nodes) = certificates(topology).or_host("cannot make the trial's certificates")?;
        Ok(Self { authority, of_nodes })
    }

    pub fn text(&self, node: NodeId, secret: Secret) -> String {
        match secret {
            Secret::Authority => self.authority.clone(),
            Secret::Certificate => self.of_nodes[node].0.clone(),
            Secret::Key => self.of_nodes[node].1.clone(),
        }
    }
}

/// Each has its node's name. A client checks the server's against the name that it mounts.
fn certificates(topology: &Topology) -> Result<(String, Vec<(String, String)>), rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let issue = |node: &topology::Node| {
        let (mut certificate, key) = (CertificateParams::new([node.name.clone()])?, KeyPair::generate()?);
        certificate.distinguished_name.push(DnType::CommonName, &node.name);
        Ok((certificate.signed_by(&key, &authority)?.pem(), key.serialize_pem()))
    };
    Ok((authority.pem(), topology.nodes.iter().map(issue).collect::<Result<_, rcgen::Error>>()?))
}

/// Gives the clients the files that the server's daemons have made for them.
pub async fn hand_out(cluster: &mut Cluster, topology: &Topology<'_>) -> Result<(), Stop> {
    let Some(server) = topology.server() else { return Ok(()) };
    for path in topology.nodes[server].daemons.iter().filter_map(|daemon| daemon.file_for_clients) {
        let content =
            |answer: NodeReply| if let Reply::Chunk(bytes) = answer.reply { Some(bytes) } else { None };
        let content = cluster.ask(vec![(server, Request::GetFile(path.into()))], content).await?.concat();
        let put = |client| (client, Request::PutFile(path.into(), content.clone()));
        cluster.call(topology.with_role(Role::Client).map(put).collect()).await?;
    }
    Ok(())
}
