# Settings come from .env: see .env.example and docs/infra.md.
name: crisisflow

x-crisisflow: &crisisflow
  build:
    context: ..
    dockerfile: infra/Dockerfile
    args:
      USER_ID: ${USER_ID:?set it in infra/.env}
  init: true
  restart: unless-stopped

x-healthcheck: &healthcheck {interval: 10s, timeout: 5s, start_period: 3m}

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in infra/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in infra/.env}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_EC2_METADATA_DISABLED: "true"

x-prefect-client: &prefect-client
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: ${PREFECT_AUTH:?set it in infra/.env}

services:
  postgres:
    image: postgres:15.18
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
    configs: [{source: databases, target: /docker-entrypoint-initdb.d/databases.sql}]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *healthcheck
      test: pg_isready --host=127.0.0.1 --port=5432 --username=postgres

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway requires a key, so the other components listen on loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -master.telemetry=false
      -master.volumeSizeLimitMB=256 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment: *s3-keys
    ports: ["127.0.0.1:${S3_PORT:-8333}:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      <<: *healthcheck
      test: wget -q -O /dev/null http://127.0.0.1:8333/healthz

  mlflow:
    <<: *crisisflow
    command: >-
      mlflow server --host=0.0.0.0 --port=5000 --workers=1
      --backend-store-uri=postgresql+psycopg2://postgres@postgres:5432/mlflow
      --artifacts-destination=s3://mlflow
    environment:
      <<: *s3-client
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:${MLFLOW_PORT:-5000},localhost:${MLFLOW_PORT:-5000}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"  # processes that only language models need
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: curl -fsS http://127.0.0.1:5000/health

  prefect:
    <<: *crisisflow
    command: prefect server start --host=0.0.0.0 --port=4200
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://postgres@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_AUTH:?set it in infra/.env}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:${PREFECT_PORT:-4200},http://localhost:${PREFECT_PORT:-4200}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:${PREFECT_PORT:-4200}/api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/crisisflow/ui  # the default belongs to root
      # In memory, a restart would lose a run's lease, and every later run would be cancelled.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    ports: ["127.0.0.1:${PREFECT_PORT:-4200}:4200"]
    volumes: ["prefect:/home/crisisflow"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: curl -fsS http://127.0.0.1:4200/api/ready

  setup:  # creates the buckets, the work pool and the deployments, then exits
    <<: *crisisflow
    restart: "no"
    command:
      - sh
      - -ec
      - |
        python -c "import s3fs; [s3fs.S3FileSystem().makedirs(b, True) for b in ('mlflow', 'dvc')]"
        prefect work-pool create crisisflow --type process --overwrite
        prefect --no-prompt deploy --all --prefect-file /infra/prefect.yaml
    environment:
      <<: [*s3-client, *prefect-client]
      TRAINING_CRON: ${TRAINING_CRON:-0 3 * * mon}
      SCORING_CRON: ${SCORING_CRON:-*/5 * * * *}
      SCORING_MODEL: ${SCORING_MODEL:-triage}
    volumes: ["./prefect.yaml:/infra/prefect.yaml:ro"]
    depends_on:
      prefect: {condition: service_healthy}
      s3: {condition: service_healthy}

  worker:
    <<: *crisisflow
    command: prefect worker start --pool=crisisflow --type=process --with-healthcheck
    environment:
      <<: *prefect-client
      PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
      PREFECT_WORKER_WEBSERVER_PORT: "8080"
      MLFLOW_TRACKING_URI: http://mlflow:5000
      CRISISFLOW_WEBHOOK: ${CRISISFLOW_WEBHOOK:-}
    volumes:
      - ${WORKSPACE:?set it in infra/.env}:/workspace
      - worker:/home/crisisflow  # persists the Hugging Face cache
    depends_on:
      mlflow: {condition: service_healthy}
      setup: {condition: service_completed_successfully}
    healthcheck:
      <<: *healthcheck
      test: curl -fsS http://127.0.0.1:8080/health

configs:
  databases:
    content: CREATE DATABASE mlflow; CREATE DATABASE prefect;

volumes:
  postgres:
  prefect:
  s3:
  worker:
