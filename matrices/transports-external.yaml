# transports.yaml against a server of your own. The addresses here are examples; give yours:
#
#   kmatrix run transports-external.yaml --set server.external=ADDRESS:/EXPORT \
#     --set link.bridge=BRIDGE --set link.address=FREE_ADDRESS/PREFIX
extends: transports.yaml
name: transports-external
server: { external: "192.0.2.1:/srv/nfs", export: null }
link: { kind: tap, bridge: name-a-bridge, address: 192.0.2.50/24 }
matrix:
  server.software: null
  server.kernel: null
exclude:
  - { mount.vers: 2, mount.block_size: 32K }
show: [cpu.client, rpc.client.retrans]
