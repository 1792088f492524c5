# Lets the workers run bubblewrap, which agents with a workspace need. See docs/reference/sandbox.md.
#   docker compose -f docker-compose.yml -f docker-compose.sandbox.yml up
services:
  worker:
    security_opt:
      - seccomp=unconfined # Docker's profile forbids user namespaces.
      - apparmor=unconfined # Its profile forbids mounts.
      - systempaths=unconfined # A new /proc can't be mounted while parts of the old are covered.
