"""The program on client hosts. It owns the bundle format, and the settings merge and lint. No Django."""

__version__ = "0.2.0.dev0"
