# Does IPv6 cost NFS anything, and has the answer changed between two client kernels?
# The suite is that of `iozone -ace -r 32 -U mnt`.
name: ipv6
server: { kernel: debian-6.1 }
workloads:
  - iozone: { sizes: 64K..4M, record: 32K }
matrix:
  client.kernel: [debian-6.1, debian-6.12]
  mount.vers: [3, 4.2]
  link.ip: [4, 6]
compare: [client.kernel, link.ip]
judge: [write, read]
until: answers
budget: 5m
