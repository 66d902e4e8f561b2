# transports.yaml at full scale: more block sizes and slots, longer runs, and several connections.
extends: transports.yaml
name: transports-full
workloads:
  - stream: { tests: [read, write], sizes: 256M, record: 1M, io: direct, duration: 30s }
matrix:
  mount.block_size: [1K, 2K, 4K, 8K, 16K, 32K]
  mount.slots: [2, 4, 8, 16, 64]
  mount.nconnect: [1, 4]
exclude:
  - { mount.vers: 2, mount.block_size: [16K, 32K] }
  - { mount.proto: udp, mount.nconnect: 4 }
  # nfs-ganesha needs a distribution's config under it, and serves v3 over TCP only.
  - { server.software: nfsd, server.kernel: debian-6.1 }
  - { server.software: ganesha, server.kernel: built }
  - { server.software: ganesha, mount.vers: 2 }
  - { server.software: ganesha, mount.proto: udp }
budget: 24h
