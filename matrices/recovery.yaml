# Does NFS keep its promises through a restart, a reset and a cut link, and does a newer kernel stall for longer?
name: recovery
workloads: [recovery]
client: { kernel: debian-6.1 }
server: { lease: 30s }
matrix:
  mount.vers: [3, 4.2]
  server.kernel: [debian-6.1, debian-6.12]
# A stall moves in steps of two seconds, by which of TCP's retries finds the server up. That is 6 % of one on v3.
thresholds: { floor: 10% }
until: answers
budget: 5m
