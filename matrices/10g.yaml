# Can many readers fill two ports, and do jumbo frames steady the rate? Each port has ten macvlans
# with a mount apiece, and the O_DIRECT readers share two files in the server's memory.
name: 10g
client: { kernel: debian-6.1, cpus: 2 }
server:
  kernel: debian-6.1
  cpus: 2
  threads: 32
  sysctl: &buffers
    net.core.rmem_max: 16777216
    net.core.wmem_max: 16777216
    net.core.netdev_max_backlog: 30000
client.sysctl: *buffers
link: { count: 2 }
mount: { vers: 3, count: 20 }
workloads:
  - stream: { tests: [read], io: direct, shared: 2, sizes: [25M, 100M], record: [2M, 16M], duration: 4s }
matrix:
  link.mtu: [1500, 9000]
  workloads.stream.threads: [2, 20]
compare: [link.mtu]
show: [series, wire, tcp, cpu, thread]
until: answers
budget: 10m
