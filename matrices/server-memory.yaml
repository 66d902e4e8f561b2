# Does the server's memory change how two server kernels compare, when the files do not fit in the
# smaller? Memory also sets the server's block size, so look at rsize and the RPC tables too.
name: server-memory
client: { kernel: debian-6.1, count: 2, memory: 256M }
server: { export: ext4, disk: { bandwidth: 30M/s } }
mount: { vers: 3 }
workloads:
  - bonnie: { sizes: 200M, tests: [block-read] }
  - bonnie: { name: small, sizes: 16M, char_size: 1M, byte_size: 16K, tests: [byte-write, putc, block-write, block-rewrite, getc] }
matrix:
  server.kernel: [debian-6.1, debian-6.12]
  server.memory: [1G, 192M]
compare: [server.kernel, server.memory]
judge: [block-read]
repeats: 1
show: [rpc, cpu.client, cpu.server, tcp.client.retrans, disk.server.read_bytes]
until: answers
budget: 10m
