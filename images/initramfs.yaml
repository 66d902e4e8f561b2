# The modules in a guest's initramfs, by what needs them. Their dependencies come along, and a
# name that a kernel does not have as a module is taken to be built in.

# Loaded before the agent can speak to the runner.
control: [virtio_pci, virtio_console, virtio_rng]

network: [virtio_net, ipv6]
shaping: [sch_netem]
bridge: [bridge]
macvlan: [macvlan]

server: [nfsd]
client-v2: [nfsv2]
client-v3: [nfsv3]
client-v4: [nfsv4]
