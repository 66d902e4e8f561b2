//! The export of a matrix that compares server kernels, and names none.
//!
//! tmpfs gains and loses features from one version to the next, and a client answers that with other calls. On the
//! default tmpfs this would pass for a change in NFS, so such a matrix gets a disk's file system.

use super::{Loaded, OwnServer, Plan, Server, path};
use crate::yaml::YamlNode;
use kmatrix_protocol::FileSystem;

/// The `--set` that gives a matrix the same export where it compares no server kernels.
pub const EXPORT_OF_COMPARED_SERVERS: &str = "server.export=ext4";

fn servers(plan: &Plan) -> impl Iterator<Item = &OwnServer> {
    plan.cells.iter().filter_map(|cell| cell.settings.server.own())
}

/// An axis that is pinned to one value counts too, so that a part of a matrix is measured as the whole is.
pub fn has_axis(plan: &Plan) -> bool {
    let Some(first) = servers(plan).next().map(|server| &server.guest.kernel) else { return false };
    let is_of_kernel = |axis: &String| {
        axis == super::both_sides::KEY
            || axis.split('.').take(2).eq(["server", "kernel"])
            || path::kernel_name(axis) == Some(&first.name)
    };
    plan.axes.iter().any(is_of_kernel) || servers(plan).any(|server| server.guest.kernel != *first)
}

/// In any cell. The others then keep tmpfs, since the user has set them against that one.
fn names_export(tree: &YamlNode, plan: &Plan) -> bool {
    let has_axis = |path: &str| plan.axes.iter().any(|axis| axis == path);
    let sections = match has_axis("server") {
        true => path::lookup(tree, "matrix.server").map(|axis| axis.items().to_vec()).unwrap_or_default(),
        false => Vec::from_iter(tree.get("server").cloned()),
    };
    has_axis("server.export") || sections.iter().any(|section| section.get("export").is_some())
}

pub fn move_export_to_disk(tree: &YamlNode, Loaded { plan, warnings }: &mut Loaded) {
    if names_export(tree, plan) {
        return;
    }
    if servers(plan).any(|server| server.guest.appliance.is_some()) {
        return warnings.push(
            "server kernels are compared on tmpfs, whose own changes may pass for those of NFS, since no disk of an \
             appliance is erased unasked; set `server.export` and `server.disk.erase`"
                .into(),
        );
    }
    for cell in &mut plan.cells {
        match &mut cell.settings.server {
            Server::Own(server) if server.export == FileSystem::Tmpfs => server.export = FileSystem::Ext4,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::plan;
    use crate::role::Role;
    use kmatrix_protocol::FileSystem::{self, *};

    fn exports(plan: &super::Plan) -> Vec<FileSystem> {
        super::servers(plan).map(|server| server.export).collect()
    }

    #[test]
    fn server_kernels_are_compared_on_ext4_unless_the_export_is_named() {
        let both = "server.kernel: [debian-6.1, debian-6.12]";
        for (matrix, expected) in [
            (format!("matrix: {{{both}}}"), &[Ext4, Ext4][..]),
            ("matrix: {server.kernel: [debian-6.12]}".into(), &[Ext4]),
            ("matrix: {server: [{kernel: debian-6.1}, {kernel: debian-6.12}]}".into(), &[Ext4, Ext4]),
            (
                "kernels: {k: {debian: 6.1}}\nserver.kernel: k\nmatrix: {kernels.k.debian: [6.1, 6.12]}"
                    .into(),
                &[Ext4, Ext4],
            ),
            (format!("server.pnfs: block\nmatrix: {{{both}}}"), &[Xfs, Xfs]),
            (format!("server.export: tmpfs\nmatrix: {{{both}}}"), &[Tmpfs, Tmpfs]),
            (format!("matrix: {{server.export: [tmpfs], {both}}}"), &[Tmpfs, Tmpfs]),
            (
                "matrix: {server: [{kernel: debian-6.1}, {kernel: debian-6.12, export: tmpfs}]}".into(),
                &[Tmpfs, Tmpfs],
            ),
            ("matrix: {client.kernel: [debian-6.1, debian-6.12]}".into(), &[Tmpfs, Tmpfs]),
        ] {
            assert_eq!(exports(&plan(&matrix)), expected, "{matrix}");
        }
    }

    #[test]
    fn command_that_brings_the_servers_kernels_gets_ext4_too() {
        let suite = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../matrices/starter.yaml");
        let first = |roles: &[Role]| {
            exports(&crate::matrix::load_lacking_kernels(&suite, &[], roles).unwrap().plan)[0]
        };
        assert_eq!([first(&[Role::Client]), first(&[Role::Server]), first(&Role::ALL)], [Tmpfs, Ext4, Ext4]);
    }
}
