# Does a patchset cost anything, on the client or on the server? For your own, replace
# `debian_source` with `git: ~/src/linux` and a `ref`, and point `patches` at yours.
#
# The example's first patch makes the client read a whole rsize at a time, and its second makes the
# server offer 1M in place of 256K. For the 16M file, the export should show about:
#
#   client / server    READ   WRITE
#   plain / plain       128      64
#   plain / patched     128      16
#   patched / plain      64      64
#   patched / patched    16      16
name: patchset
kernels:
  plain: &plain { debian_source: "6.12" }
  patched: { <<: *plain, patches: [../kernels/patches/bigger-io] }
workloads:
  - iozone: { sizes: [1M, 4M, 16M], tests: [write, read, random-write, random-read] }
matrix:
  client.kernel: [plain, patched]
  server.kernel: [plain, patched]
judge: [write, read]
until: answers
budget: 5m
