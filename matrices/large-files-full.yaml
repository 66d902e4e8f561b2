# large-files.yaml at full scale: files up to 2.5G, on machines with 1G.
extends: large-files.yaml
name: large-files-full
client: { memory: 1G }
server: { memory: 1G }
workloads:
  - tcp-stream: { duration: 30s }
  - records: { sizes: 10M..2560M, record: 10M }
budget: 12h
