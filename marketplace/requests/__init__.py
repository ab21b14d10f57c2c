"""Developers' requests for plugins."""
