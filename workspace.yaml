load_from:
  - python_module:
      module_name: event_panel.definitions
      location_name: event_panel
