"""Reads Python and JavaScript scripts with tree-sitter, for the programs, hosts and variables that they use."""
