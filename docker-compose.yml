# A three-node cluster. The user is admin, and this prints its password:
#   docker compose exec n1 /sluice secrets password
name: sluice

x-container: &container
  image: sluice:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *container
  command: [serve]
  restart: unless-stopped
  stop_grace_period: 20s
  depends_on:
    secrets:
      condition: service_completed_successfully
  # A node that listens everywhere goes by its host name, which is also its node id.
  environment:
    SLUICE_AMQP_ADDR: 0.0.0.0:5672
    SLUICE_HTTP_ADDR: 0.0.0.0:15672
    SLUICE_CLUSTER_ADDR: 0.0.0.0:7672
    SLUICE_GOSSIP_ADDR: 0.0.0.0:7673
    SLUICE_JOIN: n1:7673,n2:7673,n3:7673
    SLUICE_BOOTSTRAP_EXPECT: "3"
    SLUICE_CLUSTER_KEY_FILE: /secrets/cluster-key
    SLUICE_ADMIN_PASSWORD_FILE: /secrets/admin-password
  healthcheck:
    test: [CMD, /sluice, health]
    interval: 5s
    timeout: 5s
    retries: 3
    start_period: 60s

services:
  secrets:
    <<: *container
    build:
      context: .
      args:
        SOURCE: ${SLUICE_IMAGE_SOURCE:-compiled}
    command: [secrets, create, /secrets]
    network_mode: none
    volumes: ["secrets:/secrets"]

  n1:
    <<: *node
    hostname: n1
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["n1:/data", "secrets:/secrets:ro"]

  n2:
    <<: *node
    hostname: n2
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: ["n2:/data", "secrets:/secrets:ro"]

  n3:
    <<: *node
    hostname: n3
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: ["n3:/data", "secrets:/secrets:ro"]

volumes:
  secrets:
  n1:
  n2:
  n3:
