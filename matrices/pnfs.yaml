# What does a client gain by going to the disk itself, with pNFS's block layout, and what do small files lose?
name: pnfs
client: { kernel: debian-6.12 }
server: { kernel: debian-6.12, export: xfs }
workloads:
  - iozone: { sizes: 4M, record: 64K, tests: [write, read] }
  - tree: { files: 40, tests: [unpack] }
matrix:
  server.pnfs: [none, block]
compare: [server.pnfs]
repeats: 2
until: answers
budget: 10m
