# Needs POSTGRES_PASSWORD and REDIS_PASSWORD, in the environment or in .env. See docs/operations.md.
name: stanward

x-stanward: &stanward
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD, for instance with openssl rand -hex 24}
    STANWARD_DATABASE_URL: postgresql://stanward@postgres:5432/stanward
    STANWARD_REDIS_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD, for instance with openssl rand -hex 24}@redis:6379
    STANWARD_ALLOWED_HOSTS: ${STANWARD_ALLOWED_HOSTS:-}
    STANWARD_JOB_SECONDS: ${STANWARD_JOB_SECONDS:-}
    STANWARD_JOB_MEMORY_MB: ${STANWARD_JOB_MEMORY_MB:-}
    # Workers on one machine see each other's jobs here, and share the cores among them.
    STANWARD_SCRATCH: /scratch
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  api:
    <<: *stanward
    command: [stanward, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["${STANWARD_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *stanward
    command: [stanward, worker, --queue, fits]
    volumes: ["scratch:/scratch"]
    deploy: {replicas: 2}

  prediction-worker:
    <<: *stanward
    command: [stanward, worker, --queue, predictions]
    volumes: ["scratch:/scratch"]

  migrate:
    <<: *stanward
    command: [stanward, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:18
    # A failed statement and an error's details may quote patients' values.
    command: [postgres, -c, max_connections=300, -c, log_min_error_statement=panic, -c, log_error_verbosity=terse]
    restart: unless-stopped
    environment:
      POSTGRES_USER: stanward
      POSTGRES_DB: stanward
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, since the image's first start runs a temporary server on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, stanward]
      interval: 3s
      start_period: 60s

  redis:
    image: redis:8
    # It only wakes workers, so it keeps nothing.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 3s

volumes:
  postgres:
  scratch:
