# The kernel names that every matrix has. A matrix's own `kernels` adds to them.
debian-5.10: { debian: "5.10" }
debian-6.1: { debian: "6.1" }
debian-6.12: { debian: "6.12" }
debian-7.2: { debian: "7.2" }
debian-7.3: { debian: "7.3" }
