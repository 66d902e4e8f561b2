# Are locks faster on NFSv4.2 than on v3, alone and when two clients with different kernels want the same one?
name: locks
client: { kernels: [debian-6.1, debian-6.12] }
server: { kernel: debian-6.12 }
mount: { lock: true }
workloads:
  - locks: { count: 50 }
matrix:
  mount.vers: [3, 4.2]
compare: [mount.vers]
until: answers
budget: 10m
