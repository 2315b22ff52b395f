"""The report: one HTML file, with its tables and figures exported beside it."""
