"""Marketplaces' settings and rules."""
