# ipv6.yaml at iozone's full scale: all 14 file sizes, and both kernels on both sides.
extends: ipv6.yaml
name: ipv6-full
workloads:
  - iozone: { sizes: 64K..512M, record: 32K }
matrix:
  server.kernel: [debian-6.1, debian-6.12]
compare: [client.kernel, server.kernel, link.ip]
budget: 12h
