# The cells of `kmatrix explore`, which brings the kernels and adds the programs that it finds.
name: explore
mount: { lock: true }
workloads:
  # A kernel on which this fails is not worth exploring.
  - program: { name: first-steps, steps: [given file a, write a 0 256K, fsync a, read a 0 4K], figure: bytes }
matrix:
  mount.vers: [3, 4.2]
thresholds: { fine_floor: 5% }
until: leads
