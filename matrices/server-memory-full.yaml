# server-memory.yaml at full scale: 512M against 2G, with 1G files and four clients.
extends: server-memory.yaml
name: server-memory-full
client: { count: 4, memory: 512M }
server: { disk: { bandwidth: 80M/s } }
workloads:
  - bonnie: { sizes: 1G, char_size: 256M, byte_size: 4M }
matrix:
  server.memory: [2G, 512M]
budget: 12h
