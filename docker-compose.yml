# Put POSTGRES_PASSWORD in a file named .env, then: docker compose up --build. See docs/operating.md.
name: event-panel

x-app: &app
  image: event-panel:local
  pull_policy: never
  init: true
  restart: unless-stopped

x-checks: &checks
  interval: 15s
  timeout: 30s
  retries: 5
  start_period: 120s

x-dagster: &dagster
  <<: *app
  environment:
    DAGSTER_HOME: /state/dagster
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://event_panel@postgres:5432/dagster
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in .env}
    EVENT_PANEL_HOME: /state
    EVENT_PANEL_RECIPES: /recipes
    EVENT_PANEL_CLUSTER: ${EVENT_PANEL_CLUSTER:-}
    EVENT_PANEL_DAGSTER_URL: http://webserver:3000
    EVENT_PANEL_MLFLOW_URL: http://127.0.0.1:5000
    MLFLOW_TRACKING_URI: http://mlflow:5000
  volumes:
    - state:/state
    - ${RECIPES:-recipes}:/recipes

services:
  postgres:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: event_panel
      POSTGRES_PASSWORD: *password
      POSTGRES_DB: dagster
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/init.sql:/docker-entrypoint-initdb.d/init.sql:ro
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, event_panel]

  mlflow:
    <<: *app
    # The one service that builds the image, since several would race for its tag.
    build: .
    pull_policy: build
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 1
      --backend-store-uri postgresql+psycopg2://event_panel@postgres:5432/mlflow
      --artifacts-destination /artifacts
      --allowed-hosts mlflow:5000,127.0.0.1:5000,localhost:5000
    environment:
      PGPASSWORD: *password
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes:
      - artifacts:/artifacts
    ports:
      - 127.0.0.1:5000:5000
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5000/health')"]

  code:
    <<: *dagster
    # A fixed name lets it close the runs that its last container left open.
    hostname: code
    command: dagster code-server start --host 0.0.0.0 --port 4000 --module-name event_panel.definitions
    depends_on:
      postgres: {condition: service_healthy}
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, dagster, api, grpc-health-check, --host, 127.0.0.1, --port, "4000"]

  webserver:
    <<: *dagster
    command: dagster-webserver --host 0.0.0.0 --port 3000 --workspace /app/workspace.yaml
    ports:
      - 127.0.0.1:3000:3000
    depends_on:
      code: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:3000/server_info')"]

  daemon:
    <<: *dagster
    command: dagster-daemon run --workspace /app/workspace.yaml
    depends_on:
      # One at a time, since the first to start creates Dagster's tables.
      webserver: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, dagster-daemon, liveness-check]

  scheduler:
    <<: *app
    profiles: [dask]
    command: dask scheduler --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8787/health')"]

  worker:
    <<: *app
    profiles: [dask]
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:8788
    deploy:
      replicas: 2
    depends_on:
      scheduler: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8788/health')"]

volumes:
  postgres:
  artifacts:
  state:
  recipes:
