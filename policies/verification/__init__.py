"""Runs the real Claude Code client on throwaway hosts, for `modgate verify-client` and for the tests. No Django."""
