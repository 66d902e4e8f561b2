# Checks each merge request, and watches a branch every night. Copy it to .gitlab-ci.yml in a kernel tree, and add a
# schedule for that branch. The runner needs kmatrix, QEMU, a kernel's build tools, the shell executor and `concurrent = 1`.
variables:
  GIT_DEPTH: "0"

check:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  tags: [nfs-lab]
  timeout: 90m
  script:
    - status=0; kmatrix check "$CI_MERGE_REQUEST_DIFF_BASE_SHA" "$CI_COMMIT_SHA" --out run || status=$?
    - if [ -e run/run.json ]; then kmatrix report run --format junit --out run/junit.xml; fi
    - exit "$status"
  artifacts:
    when: always
    paths: [run]
    # The mail is yours to read before anyone else does, and the last file has the matrix's credentials.
    exclude: [run/mail.txt, run/.secrets.json]
    reports:
      junit: run/junit.xml

.nightly:
  rules:
    # A run by hand may be of any branch, and only the watched one belongs in the history. If that is not the default
    # branch, put its name in place of $CI_DEFAULT_BRANCH, in quotes.
    - if: ($CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web") && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: always
  # The history stays on the runner, so give this tag to one machine only.
  tags: [nfs-watch]
  resource_group: nfs-watch

watch:
  extends: .nightly
  timeout: 8h
  script:
    # A checkout may be thrown away, so a repository beside the history keeps the commits that it needs.
    - git init --quiet --bare --object-format="$(git rev-parse --show-object-format)" ~/kmatrix/linux.git
    - git --git-dir ~/kmatrix/linux.git fetch --quiet --force "$PWD" HEAD:refs/heads/watched
    # A new regression (1) fails the job. An undecided night (5) does not, since the next one goes on with it.
    - kmatrix watch regressions --repo ~/kmatrix/linux.git --ref watched --history ~/kmatrix/history || [ $? = 5 ]

pages:
  extends: .nightly
  stage: deploy
  timeout: 10m
  variables:
    GIT_STRATEGY: none
  script:
    - rm -rf public && mkdir public
    - kmatrix trend ~/kmatrix/history --out public/index.html
    - kmatrix watch --history ~/kmatrix/history --prune 90d
  artifacts:
    paths: [public]
