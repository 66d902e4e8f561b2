# 10g.yaml at full scale, for a host with KVM and sixteen cores or more.
extends: 10g.yaml
name: 10g-full
client: { cpus: 8, memory: 8G }
server: { cpus: 8, memory: 8G, threads: 128 }
link: { kind: tap, queues: 8 }
workloads:
  - stream: { tests: [read], io: direct, shared: 2, sizes: [25M, 100M], record: [2M, 16M], duration: 60s }
matrix:
  workloads.stream.threads: [2, 4, 10, 20, 40, 80]
budget: 12h
