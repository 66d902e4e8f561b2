# Checks each pull request, and watches the default branch every night. Copy it to .github/workflows/ in a kernel tree,
# and let GitHub Pages deploy from Actions. The runner needs kmatrix, QEMU and a kernel's build tools.
name: NFS performance

on:
  pull_request:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    # Building a kernel runs its Makefiles on the runner, so a fork's pull requests are left out. A fork can edit this
    # file too, so in a public repository also make all outside contributors' workflows need approval.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, x64, nfs-lab]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - name: Check the merge against its base
        run: |
          status=0
          kmatrix check HEAD^1 HEAD --out "$RUNNER_TEMP/run" || status=$?
          if [ -e "$RUNNER_TEMP/run/run.json" ]; then
            kmatrix report "$RUNNER_TEMP/run" --format markdown >> "$GITHUB_STEP_SUMMARY"
          fi
          exit "$status"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: nfs-check
          # The mail is yours to read before anyone else does, and the last file has the matrix's credentials.
          path: |
            ${{ runner.temp }}/run
            !${{ runner.temp }}/run/mail.txt
            !${{ runner.temp }}/run/.secrets.json

  watch:
    # A run by hand may be of any branch, and only the watched one belongs in the history.
    if: >-
      github.event_name == 'schedule' ||
      (github.event_name == 'workflow_dispatch' && github.ref_name == github.event.repository.default_branch)
    # The history stays on the runner, so give this label to one machine only.
    runs-on: [self-hosted, linux, x64, nfs-watch]
    concurrency: nfs-watch
    timeout-minutes: 480
    outputs:
      page: ${{ steps.page.outcome }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - name: Compare the tip with the pin
        # A checkout may be thrown away, so a repository beside the history keeps the commits that it needs.
        # A new regression (1) fails the job. An undecided night (5) does not, since the next one goes on with it.
        run: |
          git init --quiet --bare --object-format="$(git rev-parse --show-object-format)" ~/kmatrix/linux.git
          git --git-dir ~/kmatrix/linux.git fetch --quiet --force "$PWD" HEAD:refs/heads/watched
          status=0
          kmatrix watch regressions --repo ~/kmatrix/linux.git --ref watched --history ~/kmatrix/history \
            > "$RUNNER_TEMP/night.txt" || status=$?
          sed 's/^/    /' "$RUNNER_TEMP/night.txt" | tee -a "$GITHUB_STEP_SUMMARY"
          [ "$status" = 5 ] || exit "$status"
      - name: Draw the trend
        id: page
        if: ${{ !cancelled() }}
        run: |
          mkdir "$RUNNER_TEMP/site"
          kmatrix trend ~/kmatrix/history --out "$RUNNER_TEMP/site/index.html"
          kmatrix trend ~/kmatrix/history --format benchmark --out "$RUNNER_TEMP/site/benchmark.json"
          kmatrix watch --history ~/kmatrix/history --prune 90d
      - uses: actions/upload-pages-artifact@v5
        if: ${{ !cancelled() && steps.page.outcome == 'success' }}
        with:
          path: ${{ runner.temp }}/site

  publish:
    needs: watch
    if: ${{ !cancelled() && needs.watch.outputs.page == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v5
