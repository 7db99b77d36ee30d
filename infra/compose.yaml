# One workspace, with its servers on PostgreSQL. See docs/team.md.
name: fraudops

x-service: &service
  build:
    context: ..
    dockerfile: infra/Dockerfile
    args: {UID: "${FRAUDOPS_UID:-1000}"}
  init: true
  restart: unless-stopped

x-environment: &environment
  PGPASSWORD: ${PGPASSWORD:?choose a password for PostgreSQL}
  FRAUDOPS_TEAM_DECISIONS_DATABASE: postgresql://fraudops@postgres:5432/decisions
  FRAUDOPS_CARD_KEY: ${FRAUDOPS_CARD_KEY:-}  # unless the workspace has it in .fraudops/
  DO_NOT_TRACK: "1"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"

x-health: &health {interval: 10s, timeout: 5s, retries: 6, start_period: 180s}

x-workspace: &workspace
  type: bind
  source: ${FRAUDOPS_WORKSPACE:?give the workspace's absolute path}
  target: /workspace

x-scorer: &scorer  # it stops and is restarted until the first detector is trained
  <<: *service
  environment:
    <<: *environment
    FRAUDOPS_API_KEY: ${FRAUDOPS_API_KEY:?choose a key of 16 characters or more}
  volumes: [*workspace]
  depends_on: {postgres: {condition: service_healthy}}

services:
  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: fraudops
      POSTGRES_PASSWORD: ${PGPASSWORD:?choose a password for PostgreSQL}
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - databases:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=fraudops]

  mlflow:
    <<: *service
    command:
      - mlflow
      - server
      - --backend-store-uri=postgresql+psycopg2://fraudops@postgres:5432/mlflow
      - --artifacts-destination=/artifacts
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
    environment:
      <<: *environment
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["artifacts:/artifacts"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:5000/health"]

  prefect:
    <<: *service
    command: [prefect, server, start, --host=0.0.0.0, --port=4200]
    environment:
      <<: *environment
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://fraudops@postgres:5432/prefect
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: ""
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_UI_API_URL: /api
      PREFECT_UI_STATIC_DIRECTORY: /home/fraudops/ui
    ports: ["127.0.0.1:4200:4200"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:4200/api/ready"]

  runner:
    <<: *service
    command: [fraudops, up]  # which starts only the deployments, as both servers are named
    environment:
      <<: *environment
      FRAUDOPS_TEAM_MLFLOW: http://mlflow:5000
      FRAUDOPS_TEAM_OPTUNA_DATABASE: postgresql://fraudops@postgres:5432/optuna
      FRAUDOPS_TEAM_PREFECT: http://prefect:4200
      FRAUDOPS_MLFLOW_UI: http://127.0.0.1:5000  # for the links on a run's page
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_RUNNER_SERVER_ENABLE: "true"
      PREFECT_RUNNER_SERVER_HOST: 127.0.0.1
      PREFECT_RUNNER_SERVER_PORT: "8080"
    volumes: [*workspace]
    depends_on:
      mlflow: {condition: service_healthy}
      prefect: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8080/health"]

  scorer-1:
    <<: *scorer
    command: [fraudops, serve, --host=0.0.0.0, --port=8001]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8001/ready"]

  scorer-2:
    <<: *scorer
    command: [fraudops, serve, --host=0.0.0.0, --port=8002]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8002/ready"]

  proxy:
    <<: *service
    command: [haproxy, -db, -f, /opt/fraudops/infra/haproxy.cfg]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8000/health"]

volumes:
  artifacts:
  databases:
