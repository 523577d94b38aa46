"""Separators that adapt to a stream as it passes."""
