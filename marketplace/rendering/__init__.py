"""Untrusted files as lines, diffs and safe HTML, for the API and the console."""
