# Which mount options suit a link with a round trip of 10 ms? Run it with `kmatrix tune`.
name: tune
kernel: debian-6.12
link: { delay: 10ms }
workloads:
  - iozone: { sizes: 16M, record: 1M, tests: [write, read] }
matrix:
  mount.nconnect: [1, 2, 4]
  mount.block_size: [64K, 256K, 1M]
  mount.readahead: [128K, 2M, 16M]
until: best
budget: 10m
