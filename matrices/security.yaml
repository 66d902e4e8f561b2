# What do Kerberos and TLS cost? Each is held against a plain mount.
name: security
client: { kernel: debian-6.12 }
server: { kernel: debian-6.12 }
workloads:
  - iozone: { sizes: 1M, record: 64K, tests: [write, read] }
matrix:
  mount.sec: [sys, krb5i, krb5p]
  mount.xprtsec: [none, tls]
exclude:
  - { mount.sec: [krb5i, krb5p], mount.xprtsec: tls }
compare: [mount.sec, mount.xprtsec]
repeats: 1
until: answers
budget: 10m
