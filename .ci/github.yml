# The CI of kmatrix itself. Copy it to .github/workflows/. The files in ci/ are for kernel trees.
name: Tests

on:
  push:
  pull_request:
  schedule:
    - cron: "17 1 * * *"
    - cron: "17 3 * * 6"

permissions:
  contents: read

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - run: .ci/run

  # Those that build no kernel run every night, and the others on Saturdays.
  slow:
    if: github.event_name == 'schedule'
    runs-on: [self-hosted, linux, x64]
    timeout-minutes: 1440
    steps:
      - uses: actions/checkout@v6
      - run: make test-slow BUILDS=${{ github.event.schedule == '17 1 * * *' && 'no' || 'yes' }}
