# Jobs that confine one command each. No GitLab has run this file: see docs/ci.md.

on-a-shell-executor:
  tags: [shell]
  script:
    - cordon --profile ci --env 'CI_COMMIT_*' -- make test

on-a-docker-executor:
  # Yours, with cordon, and with container.json in /etc/cordon.
  image: registry.example.com/build
  script:
    - cordon --profile /etc/cordon/container.json --env 'CI_COMMIT_*' -- make test
