# The CI of kmatrix itself. Name it as the project's CI file, and add a nightly schedule with the variable BUILDS set to
# `no` and a weekly one with `yes`. The files in ci/ are for kernel trees.
default:
  image: rust:1.95-bookworm

test:
  rules:
    - if: $CI_PIPELINE_SOURCE != "schedule"
  timeout: 30m
  script: .ci/run

slow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  timeout: 24h
  script: make test-slow
