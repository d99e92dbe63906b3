# Temporal on Postgres, with its UI, a treadle worker and the dashboard. See docs/operating.md.
name: treadle

x-database-password: &database-password ${POSTGRES_PASSWORD:-temporal}

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 30
  start_period: 20s

x-temporal-client: &temporal-client
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: ${TEMPORAL_NAMESPACE:-default}

# A variable with no value is passed on from your shell or .env, if it is set there.
x-treadle-environment: &treadle-environment
  <<: *temporal-client
  TREADLE_UI_URL: http://localhost:8233
  TREADLE_DASHBOARD_TOKEN:
  TREADLE_DASHBOARD_URL:
  TREADLE_ENCRYPTION_KEYS:

x-treadle: &treadle
  build:
    context: .
    args:
      TREADLE_UID: ${TREADLE_UID:-1000}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  depends_on:
    namespace: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:16.10-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *database-password
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *probe
      # Over TCP: while it first initialises, Postgres answers on its socket and then restarts.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]

  schema:
    image: temporalio/admin-tools:1.31.0
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SQL_PASSWORD: *database-password
    volumes: [./docker/create-schema.sh:/create-schema.sh:ro]
    entrypoint: [/bin/sh, /create-schema.sh]

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/treadle.yaml
      TEMPORAL_VERSION_CHECK_DISABLED: 1
    volumes: [./docker/dynamic-config.yaml:/etc/temporal/config/dynamicconfig/treadle.yaml:ro]
    ports: [127.0.0.1:7233:7233]
    healthcheck:
      <<: *probe
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  namespace:
    image: temporalio/admin-tools:1.31.0
    depends_on:
      temporal: {condition: service_healthy}
    environment: *temporal-client
    volumes: [./docker/create-namespace.sh:/create-namespace.sh:ro]
    entrypoint: [/bin/sh, /create-namespace.sh]

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: [127.0.0.1:8233:8080]
    healthcheck:
      <<: *probe
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

  worker:
    <<: *treadle
    command: [worker]
    # A new container must be the same host as the last, to go on with that one's runs.
    hostname: treadle-worker
    stop_grace_period: 2m
    # Docker's defaults forbid the namespaces and mounts from which the sandbox is made.
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    environment:
      <<: *treadle-environment
      ANTHROPIC_API_KEY:
      ANTHROPIC_AUTH_TOKEN:
      ANTHROPIC_BASE_URL:
      ANTHROPIC_CUSTOM_HEADERS:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      TREADLE_NOTIFY:
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:
    volumes:
      - state:/var/lib/treadle
      - ${TREADLE_REPOS:-repos}:/repos
    healthcheck:
      <<: *probe
      interval: 30s
      timeout: 20s
      retries: 3
      test: [CMD, treadle, list, --json]

  dashboard:
    <<: *treadle
    command: [dashboard, --host, 0.0.0.0, --port, "8377"]
    security_opt: [no-new-privileges:true]
    environment: *treadle-environment
    volumes: [state:/var/lib/treadle]
    ports: [127.0.0.1:8377:8377]
    healthcheck:
      <<: *probe
      test: [CMD, python3, -c, "import socket; socket.create_connection(('127.0.0.1', 8377))"]

  jaeger:
    image: jaegertracing/jaeger:2.10.0
    profiles: [traces]
    restart: unless-stopped
    ports: [127.0.0.1:16686:16686]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:13133/status"]

volumes:
  postgres:
  state:
  repos:
