tools: bookworm
mount: { options: ro }
workloads: [applications: { tests: [find], folder: 9 }, command: { run: id, user: 7, skip: true }]
matrix: { kernel: [debian-6.1, debian-6.12] }
until: best
