"""Bytes -> text."""

from bs4.dammit import UnicodeDammit


def decode(content: bytes, encoding: str | None = None) -> str:
    """In the given encoding, else by byte-order mark, else as UTF-8, else as Windows-1252."""
    known = [encoding] if encoding else []
    return UnicodeDammit(content, known, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
