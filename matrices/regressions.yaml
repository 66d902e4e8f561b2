# A short case for each kind of regression that NFS has had. `kmatrix check` and `kmatrix watch` bring the kernels.
name: check
mount: { lock: true }
workloads:
  # Readahead, and the size of each READ and WRITE.
  - iozone: { name: streaming, sizes: 4M, record: 64K, tests: [write, read] }
  # Small synchronous writes, and the time that one small read takes.
  - iozone: { name: direct, sizes: 128K, record: 4K, direct: true, tests: [write, random-read] }
  # Small writes among cached pages, which may send far more than they changed.
  - stream: { name: mixed, tests: [random-mixed], sizes: 2M, record: 4K, duration: 200ms }
  # More calls in flight than nfsd has threads.
  - stream:
      name: parallel
      tests: [read]
      sizes: 512K
      record: 64K
      duration: 200ms
      simulated_duration: 50ms
      io: direct
      threads: 16
      shared: true
  # nfsd's cache of open files. Only v4 fills it with those that are held, and there only an open looks into it.
  - metadata: { name: open-files, files: 10, tests: [fsync], held_open: 300 }
  # The size of each READDIR, and attributes that are asked for again.
  - metadata: { name: folder, files: 900, size: 0, tests: [readdir, readdir-stat, stat-btime] }
  # What a user would run on such a folder.
  - applications: { name: programs, folder: 900, tests: [find] }
  - metadata: { name: small-files, files: 20, tests: [create, fsync, stat] }
  # Lookups along paths.
  - tree: { files: 24, tests: [read] }
  - locks: { count: 20, tests: [uncontended] }
  # Buffered reads through io_uring.
  - stream:
      { name: uring, tests: [random-read], sizes: 4M, record: 4K, duration: 200ms, simulated_duration: 50ms, io: uring }
  # Locks and data through a restart of nfsd. recovery.yaml has the other faults.
  - recovery: { tests: [nfsd-restart], grace: 10s, rival: false, optional: true }
matrix:
  mount.vers: [3, 4.2]
metrics:
  - throughput
  - rate
  - stall
  - rpc.client.calls
  - wire.client.rpc_bytes
  # A run has instructions under emulation, and CPU time elsewhere.
  - instructions.client
  - instructions.server
  - cpu_time.client
  - cpu_time.server
thresholds: { fine_floor: 5% }
until: leads
budget: 10m
