# Two replicas on this machine:
#
#   docker compose -f deploy/compose.yaml up --build --wait
#   sameseed hash examples/gpt2.yaml --server localhost:50051,localhost:50061
name: sameseed

x-replica: &replica
  build:
    context: ..
    target: cpu
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  mem_limit: 3g
  stop_grace_period: 30s

services:
  first:
    <<: *replica
    ports: ["127.0.0.1:50051:50051"]
  second:
    <<: *replica
    ports: ["127.0.0.1:50061:50051"]
