"""Compiling policies into signed bundles and exports."""
