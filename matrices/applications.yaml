# Real programs, on a cold client and on a warm one. `kmatrix check OLD NEW --matrix applications` brings the kernels.
name: applications
workloads:
  - applications: { name: cold, folder: 1000 }
  - applications: { name: warm, folder: 1000, remount: false }
matrix:
  mount.vers: [3, 4.2]
until: answers
budget: 10m
