# Real programs, on a cold client and on a warm one. `kmatrix check OLD NEW --matrix applications` brings the kernels.
name: applications
workloads:
  - applications: { name: cold, folder: 1000 }
  # No cache can serve those that only make new files or remove them, so they run only cold.
  - applications:
      name: warm
      folder: 1000
      remount: false
      tests: [ls-l, find, du, tar-c, rsync, cp-r, git-status, git-checkout, make, python-import, sqlite]
matrix:
  mount.vers: [3, 4.2]
until: answers
budget: 10m
