# Dagster's settings. `event-panel` copies them into the Dagster home that it uses.
telemetry:
  enabled: false
nux:
  enabled: false
run_queue:
  dequeue_interval_seconds: 1
