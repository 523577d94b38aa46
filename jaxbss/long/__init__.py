"""Recordings that are too long to hold at once, or in which talkers move."""
