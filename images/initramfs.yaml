# The modules in a guest's initramfs, by what needs them. Their dependencies come along, and a
# name that a kernel does not have as a module is taken to be built in.
#
# `options` are what the kernel's config must have. Where the config is known and lacks one, the cell
# is reported as unsupported and is not booted.

# Loaded before the agent can speak to the runner.
control: { modules: [virtio_pci, virtio_console, virtio_rng], options: [] }

virtio-net: { modules: [virtio_net], options: [VIRTIO_NET] }
e1000: { modules: [e1000], options: [E1000] }
e1000e: { modules: [e1000e], options: [E1000E] }
ipv6: { modules: [ipv6], options: [IPV6] }
shaping: { modules: [sch_netem], options: [NET_SCH_NETEM] }
bridge: { modules: [bridge], options: [BRIDGE] }
macvlan: { modules: [macvlan], options: [MACVLAN, NET_NS] }

tools: { modules: [virtio_blk, squashfs], options: [VIRTIO_BLK, SQUASHFS] }
ext4: { modules: [ext4], options: [EXT4_FS] }
xfs: { modules: [xfs], options: [XFS_FS] }

server: { modules: [nfsd], options: [NFSD] }
client-v2: { modules: [nfsv2], options: [NFS_V2] }
client-v3: { modules: [nfsv3], options: [NFS_V3] }
client-v4: { modules: [nfsv4], options: [NFS_V4] }
