# Dagster's settings in the compose stack.
telemetry:
  enabled: false
nux:
  enabled: false
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL
