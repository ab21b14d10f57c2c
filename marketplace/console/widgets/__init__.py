"""Pieces of HTML that the pages about releases share."""
