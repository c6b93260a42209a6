# Corral on one host: PostgreSQL, Temporal, its web UI, and workers. docs/production.md says how
# to make the passwords. Temporal and its UI ask for none, so every port stays on loopback.

x-temporal-job: &temporal-job
  image: temporalio/admin-tools:1.32.0 # the server's version, because it holds the schema
  volumes:
    - ./deploy:/deploy:ro
  restart: "no"

x-often: &often
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 30s

services:
  postgres:
    image: postgres:16.11-alpine
    # Temporal's four services may take 30 connections each, and a worker process 64.
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
      APP_DB_PASSWORD: ${APP_DB_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    shm_size: 256mb
    healthcheck:
      <<: *often
      # Over TCP, which stays closed until the databases have been made.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    restart: unless-stopped

  temporal-schema:
    <<: *temporal-job
    command: [sh, /deploy/temporal-schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.32.0
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
      # Each shard writes one thing at a time, and their number is fixed at the first start. The
      # image's 4 would be a ceiling for good; 128 leave room for a larger server or several.
      NUM_HISTORY_SHARDS: "128"
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/temporal-settings.yaml
      LOG_LEVEL: warn
    volumes:
      - ./deploy:/deploy:ro
    ports:
      - 127.0.0.1:${TEMPORAL_PORT:-7233}:7233
    healthcheck:
      <<: *often
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    restart: unless-stopped

  temporal-namespace:
    <<: *temporal-job
    command: [sh, /deploy/temporal-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: corral
      RETENTION: 72h
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:2.54.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: corral
      TEMPORAL_CSRF_COOKIE_INSECURE: "true" # it is served without TLS
      TEMPORAL_DISABLE_NEWS_FETCH: "true"
    ports:
      - 127.0.0.1:${UI_PORT:-8233}:8080
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/healthz"]
    depends_on:
      temporal-namespace: { condition: service_completed_successfully }
    restart: unless-stopped

  worker:
    build: .
    # One process each: in a container, the default would count all of the host's CPUs.
    command:
      - python
      - worker.py
      - --processes=1
      - --metrics=${METRICS_HOST:-127.0.0.1}:${METRICS_PORT:-9464}
    deploy:
      replicas: 2
    environment:
      CORRAL_APP: ${CORRAL_APP:-corral.starter.demo.shop}
      CORRAL_DATABASE_URL: postgresql+psycopg://app@postgres:5432/app
      PGPASSWORD: ${APP_DB_PASSWORD:?set it in .env}
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: corral
      CORRAL_TEMPORAL_UI: http://localhost:${UI_PORT:-8233}
    init: true
    stop_grace_period: 11m # a handler's default timeout is 10 minutes
    healthcheck:
      <<: *often
      # Not `corral doctor`, which also fails for a stuck run. Compose restarts nothing for this
      # check, but waits for it in `up --wait`, so it asks whether the worker is ready.
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen('http://127.0.0.1:${METRICS_PORT:-9464}/readyz')
    depends_on:
      postgres: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }
    restart: unless-stopped

volumes:
  postgres:
