"""Invented studies whose answer is known."""
