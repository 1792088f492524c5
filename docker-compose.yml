# PostgreSQL, Temporal with its UI, two workers and the gateway. See docs/reference/deployment.md.
name: perdure

x-password: &password ${POSTGRES_PASSWORD:-perdure}

x-temporal: &temporal
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: default

# A variable without a value is passed on from your shell or .env, if it is set there.
x-settings: &settings
  <<: *temporal
  PERDURE_STORE: ${PERDURE_STORE:-postgresql://perdure@postgres:5432/perdure}
  PGPASSWORD: *password
  PERDURE_CODEC:
  PERDURE_TASK_QUEUE:

x-perdure: &perdure
  build:
    context: .
    args:
      APP: ${APP:-examples}
  init: true
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
    temporal-namespace: { condition: service_completed_successfully }

x-often: &often
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 30s

services:
  postgres:
    image: postgres:16.10-bookworm
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: perdure
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *often
      # Over TCP, because the server that initialises a new volume listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=perdure]

  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    restart: on-failure:5
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PASSWORD: *password
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        migrate() {
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u perdure --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d /etc/temporal/schema/postgresql/v12/$$2/versioned
        }
        migrate temporal temporal
        migrate temporal_visibility visibility

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: perdure
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/perdure.yaml
    configs:
      - source: temporal
        target: /etc/temporal/config/dynamicconfig/perdure.yaml
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      <<: *often
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    restart: on-failure:10
    depends_on:
      temporal: { condition: service_healthy }
    environment: *temporal
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        temporal operator namespace describe --namespace "$$TEMPORAL_NAMESPACE" ||
          temporal operator namespace create --namespace "$$TEMPORAL_NAMESPACE" --retention 168h

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal: { condition: service_healthy }
    environment: *temporal
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      <<: *often
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

  worker:
    <<: *perdure
    command: [worker, "${AGENTS:-support.py}", --json]
    deploy:
      replicas: 2
    # The drain and 15 seconds more, or Docker kills the calls under way.
    stop_grace_period: ${PERDURE_DRAIN_SECONDS:-30}s15s
    environment:
      <<: *settings
      PERDURE_DRAIN_SECONDS: ${PERDURE_DRAIN_SECONDS:-30}
      # Nothing outside a container can reach its loopback address.
      PERDURE_METRICS_HOST: ${PERDURE_METRICS_HOST:-0.0.0.0}
      PERDURE_METRICS_PORT: ${PERDURE_METRICS_PORT:-9464}
      PERDURE_CACHE_MB:
      PERDURE_HEARTBEAT_SECONDS:
      PERDURE_MAX_ACTIVITIES:
      PERDURE_MAX_ACTIVITIES_PER_SECOND:
      PERDURE_MIDDLEWARE:
      PERDURE_RATE_LIMITS:
      PERDURE_TRACE_CONTENT:
      PERDURE_TRACING:
      PERDURE_WEBHOOK_SECRET:
      PERDURE_WEBHOOK_URL:
      PERDURE_WORKSPACE_CACHE:
      OTEL_EXPORTER_OTLP_ENDPOINT:
      OTEL_EXPORTER_OTLP_HEADERS:
      OTEL_RESOURCE_ATTRIBUTES:
      OTEL_SERVICE_NAME:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      OLLAMA_API_KEY:
      OLLAMA_BASE_URL:
    ports:
      - 127.0.0.1::${PERDURE_METRICS_PORT:-9464} # Docker picks a free port for each replica.
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:${PERDURE_METRICS_PORT:-9464}/metrics')"]

  gateway:
    <<: *perdure
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      PERDURE_GATEWAY_TOKEN: ${PERDURE_GATEWAY_TOKEN:?set it to a secret that callers will send}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]

configs:
  temporal:
    content: |
      # The width of the id columns in Temporal's SQL schema.
      limit.maxIDLength: [{ value: 255 }]
      # Otherwise each rollover takes a second.
      history.workflowIdReuseMinimalInterval: [{ value: 0s }]
      system.enableActivityEagerExecution: [{ value: true }]
      # Otherwise fairness keys are silently ignored.
      matching.enableFairness: [{ value: true }]
      # Tasks are ordered only within a partition. All four are still read, so none is stranded.
      matching.numTaskqueueWritePartitions: [{ value: 1 }]

volumes:
  postgres:
