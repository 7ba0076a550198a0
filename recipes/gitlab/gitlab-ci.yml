# Jobs that confine one command each. No GitLab has run this file: see docs/ci.md.

default:
  cache:
    # Give no other job this key: what a confined command has cached is hostile.
    key: cordon-$CI_COMMIT_REF_SLUG
    paths: [.cordon-cache]

on-a-shell-executor:
  tags: [shell]
  script:
    - cordon --profile /etc/cordon/job.json --env npm_config_cache="$PWD/.cordon-cache/npm" -- make test

on-a-docker-executor:
  # Yours, with cordon, and with container.json in /etc/cordon.
  image: registry.example.com/build
  script:
    - cordon --profile /etc/cordon/container.json --env npm_config_cache="$PWD/.cordon-cache/npm" -- make test
