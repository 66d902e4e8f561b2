# NFSv3 or v2, TCP or UDP, which block size, and how many calls in flight? With the server's CPU,
# for the kernel's server and for nfs-ganesha. Debian's kernels lack v2 and UDP, so one is built.
name: transports
kernels:
  built: { debian_source: "6.1" }
client: { kernel: built }
server: { export: ext4 }
workloads:
  - stream: { tests: [read, write], sizes: 8M, record: 64K, io: direct, duration: 1500ms, simulated_duration: 150ms }
matrix:
  server.software: [nfsd, ganesha]
  server.kernel: [built, debian-6.1]
  mount.vers: [3, 2]
  mount.proto: [tcp, udp]
  mount.block_size: [8K, 32K]
  mount.slots: [2, 16]
exclude:
  - { mount.vers: 2, mount.block_size: 32K }    # v2 carries 8K at most
  # nfs-ganesha needs a distribution's config under it, and serves v3 over TCP only.
  - { server.software: nfsd, server.kernel: debian-6.1 }
  - { server.software: ganesha, server.kernel: built }
  - { server.software: ganesha, mount.vers: 2 }
  - { server.software: ganesha, mount.proto: udp }
compare: [mount.proto, mount.vers]
show: [cpu.server, rpc.client.retrans]
until: answers
budget: 10m
