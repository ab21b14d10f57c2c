"""The client's managed settings: reading, merging and linting them."""
