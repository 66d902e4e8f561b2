# The modules in a guest's initramfs, by what needs them. Their dependencies come along, and a
# name that a kernel does not have as a module is taken to be built in.
#
# `options` are what the kernel's config must have. Where the config is known and lacks one, the cell
# is reported as unsupported and is not booted. `since` is the first version of Linux that has the feature.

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
btrfs: { modules: [btrfs], options: [BTRFS_FS] }

# Nothing depends on a cipher's module, and its lack looks like a bad key. Those for a CPU's own instructions decline
# to load where it has none.
kerberos:
  options: [RPCSEC_GSS_KRB5]
  modules: [aes_generic, aesni_intel, sha1_ssse3, ecb, cbc, cts, hmac, krb5enc, rpcsec_gss_krb5]
tls:
  options: [NET_HANDSHAKE, TLS]
  since: "6.5"
  modules: [aes_generic, aesni_intel, ghash_generic, ghash_clmulni_intel, ctr, gcm, tls]
mutual-tls: { modules: [], options: [X509_CERTIFICATE_PARSER] }
rdma: { modules: [rpcrdma], options: [SUNRPC_XPRT_RDMA] }
soft-roce: { modules: [crc32_generic, rdma_rxe], options: [RDMA_RXE] }
# On real ports. A card that has no RDMA of its own gets soft-RoCE.
rdma-cards: { modules: [mlx4_ib, mlx5_ib, irdma, bnxt_re, qedr, crc32_generic, rdma_rxe], options: [] }
pnfs-client: { modules: [virtio_blk, blocklayoutdriver], options: [VIRTIO_BLK, PNFS_BLOCK] }
pnfs-server: { modules: [], options: [NFSD_BLOCKLAYOUT] }

server: { modules: [nfsd], options: [NFSD] }
client-v2: { modules: [nfsv2], options: [NFS_V2] }
client-v3: { modules: [nfsv3], options: [NFS_V3] }
client-v4: { modules: [nfsv4], options: [NFS_V4] }

# An appliance has the tools in its initramfs. It gets no disk driver unless the matrix names a disk.
tools-image: { modules: [loop, squashfs], options: [BLK_DEV_LOOP, SQUASHFS] }
own-disks: { modules: [nvme, ahci, sd_mod, mpt3sas, megaraid_sas, virtio_scsi, virtio_blk], options: [] }

# The cards that an appliance's image can drive. They are also the first to be tried for a card that is passed through.
cards:
  options: []
  modules: [virtio_net, e1000, e1000e, igb, igbvf, igc, ixgbe, ixgbevf, i40e, iavf, ice, tg3, bnx2x, bnxt_en, mlx4_en, mlx5_core,
            realtek, r8169, sfc, vmxnet3, hv_netvsc, ena]
