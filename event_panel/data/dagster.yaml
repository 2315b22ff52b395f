# Dagster's settings. `event-panel` copies them into the Dagster home that it uses.
telemetry:
  enabled: false
nux:
  enabled: false
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator
