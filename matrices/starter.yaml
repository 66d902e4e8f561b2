# yaml-language-server: $schema=schema/matrix.schema.json
#
# Is NFS slower with the newer client kernel? Check this file with `kmatrix plan`, and measure with `kmatrix run`.

# Kernels of your own, beside the stock ones that `kmatrix kernel list` shows.
# kernels:
#   plain:   { git: ~/src/linux, ref: v6.12 }
#   patched: { git: ~/src/linux, ref: v6.12, patches: [outgoing/] }

client: { cpus: 1, memory: 1G }
server: { kernel: debian-6.1, memory: 2G }                  # `export` may be tmpfs, ext4 or xfs
link: { mtu: 1500 }                                         # also ip, rate, delay and loss
mount: { vers: 4.2, proto: tcp }                            # `options` takes what `mount -o` does

# Other kinds: stream, metadata, bonnie, records, tcp-stream, fio, and command for a reproducer of your own.
workloads:
  - iozone: { sizes: [1M, 4M], record: 32K, tests: [write, read] }

# Any setting can be an axis. Each combination is a cell, and an axis's first value is its baseline.
matrix:
  client.kernel: [debian-6.1, debian-6.12]
  # mount.vers: [3, 4.2]
compare: [client.kernel]

# Rounds go on until each compared axis has its answers (or with `cells`, each pair too), or the budget is used.
until: answers
budget: 5m
