# Dagster's settings. `event-panel` copies them into the Dagster home that it uses.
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
