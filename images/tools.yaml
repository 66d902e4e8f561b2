# The tools image: Debian's packages, unpacked onto a read-only disk. A guest gets only the sets
# that its part needs, with their dependencies, and a command's own `packages`.

# The release, unless a matrix names another under `tools`.
suite: trixie

sets:
  shell: [dash, bash, coreutils, diffutils, findutils, grep, gzip, mawk, sed, tar]
  fio: [dash, fio]
  ganesha: [nfs-ganesha, nfs-ganesha-vfs, libtirpc-common, netbase]
  ext4: [e2fsprogs]
  xfs: [xfsprogs]
  btrfs: [btrfs-progs]
  kdc: [krb5-kdc, krb5-admin-server]
  gssproxy: [gssproxy]
  gssd: [nfs-common, libtirpc-common, netbase]
  tlshd: [ktls-utils]
  debugging: [linux-perf, tcpdump, nfs-common, trace-cmd]
  pynfs: [python3, python3-ply, python3-standard-xdrlib]
  fstests: [acl, attr, bc, diffutils, e2fsprogs, findutils, gawk, grep, hostname, libaio1t64, libcap2-bin, libgdbm-compat4t64,
    liburing2, mount, nfs4-acl-tools, perl, procps, psmisc, sed, util-linux, xfsprogs]
  rust-programs: [libgcc-s1]
  rsync: [rsync]
  git: [git]
  compiler: [gcc, libc6-dev, make]
  python: [python3-minimal]
  sqlite: [sqlite3]

# Dependencies that serve installation or other uses than ours. Naming one in `packages` still gets it.
skip: [dbus, debconf, dpkg, init-system-helpers, nfs-common, rpcbind, ucf]

# The sets above do without these too. A package of the user's that depends on one gets it.
skip_in_sets: [libicu76, perl, python3, python3-dbus]

# Left out of the image.
omit: [usr/share/doc/, usr/share/man/, usr/share/info/, usr/share/locale/, usr/share/lintian/]
