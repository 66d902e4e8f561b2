# A nightly run on self-hosted runners. Copy it to .gitlab-ci.yml, set MATRIX and the tag, and add a schedule.
# Each runner needs kmatrix and QEMU, the shell executor, and `concurrent = 1`.
variables:
  MATRIX: nightly.yaml

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"

default:
  tags: [nfs-lab]

measure:
  parallel: 2
  timeout: 6h
  script:
    - kmatrix doctor
    # A regression (1) and a failed cell (3) are results, which the next job reports.
    - kmatrix run "$MATRIX" --shard "${CI_NODE_INDEX:-1}/$CI_NODE_TOTAL" --pin --refresh --out "shards/${CI_NODE_INDEX:-1}" || [ $? -le 3 ]
    - test -e "shards/${CI_NODE_INDEX:-1}/run.json"
  artifacts:
    when: always
    paths: [shards]

report:
  needs: [measure]
  timeout: 30m
  script:
    # With --strict, a question that is still undecided fails the job too.
    - status=0; kmatrix merge shards/* --strict --out run || status=$?
    - kmatrix report run --format junit --out run/junit.xml
    - kmatrix report run --format markdown | tee run/summary.md
    - exit "$status"
  artifacts:
    when: always
    paths: [run]
    reports:
      junit: run/junit.xml
