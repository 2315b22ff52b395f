# Dagster's settings in the compose stack.
telemetry:
  enabled: false
nux:
  enabled: false
retention:
  sensor:
    purge_after_days:
      skipped: 1
run_queue:
  dequeue_interval_seconds: 1
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL
