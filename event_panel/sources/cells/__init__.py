"""A file's bytes -> named columns of numbers, dates and text."""
