"""Starting the service's processes."""
