# How does RDMA compare with TCP? Between guests it is soft-RoCE, which the CPU runs, so the answer is about the
# kernel's code. With `link.kind: vfio` it is the cards' own.
name: rdma
client: { kernel: debian-6.12 }
server: { kernel: debian-6.12 }
link: { mtu: 9000 }
workloads:
  - iozone: { sizes: 2M, record: 64K, tests: [write, read] }
matrix:
  mount.proto: [tcp, rdma]
  mount.vers: [3, 4.2]
compare: [mount.proto]
repeats: 3
until: answers
budget: 10m
