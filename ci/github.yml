# A nightly run on self-hosted runners. Copy it to .github/workflows/, and set MATRIX and the labels.
# Each runner needs kmatrix and QEMU, and should take one job at a time.
name: NFS performance

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nfs-performance

env:
  MATRIX: nightly.yaml

jobs:
  measure:
    runs-on: [self-hosted, linux, x64]
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - name: Measure
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # A regression (1) and a failed cell (3) are results, which the next job reports.
        run: |
          kmatrix doctor
          kmatrix run "$MATRIX" --shard "$SHARD" --pin --refresh --out shard || [ $? -le 3 ]
          test -e shard/run.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: shard

  report:
    needs: measure
    runs-on: [self-hosted, linux, x64]
    timeout-minutes: 30
    steps:
      - name: Clear the last run
        run: rm -rf shards run
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - name: Merge and judge
        run: |
          status=0
          # With --strict, a question that is still undecided fails the job too.
          kmatrix merge shards/* --strict --out run || status=$?
          kmatrix report run --format markdown >> "$GITHUB_STEP_SUMMARY"
          kmatrix report run --format junit --out run/junit.xml
          exit "$status"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: nfs-report
          path: run
