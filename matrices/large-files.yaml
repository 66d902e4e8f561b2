# How much of a 100 Mbit link does NFS give a Fortran program that writes and reads 10M records, as
# its files outgrow memory? Raw TCP is the yardstick, for the kernel's server and for nfs-ganesha.
name: large-files
client: { kernel: debian-6.1, memory: 256M }
server: { kernel: debian-6.1, memory: 256M, export: xfs }
link: { rate: 100Mbit }
mount: { vers: 3 }
workloads:
  - tcp-stream: { duration: 4s }
  - records: { sizes: [10M, 50M, 260M], record: 10M }
matrix:
  server.software: [nfsd, ganesha]
compare: [server.software]
show: [tcp_share, cpu.server, disk.server.read_bytes]
until: answers
budget: 10m
