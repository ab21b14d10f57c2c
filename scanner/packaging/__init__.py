"""Finds the plugins in a repository, and packages each as a tree of files with a digest."""
