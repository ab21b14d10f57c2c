"""Finds the code that decides when a call runs and with what (its backward slice), and digests it."""
