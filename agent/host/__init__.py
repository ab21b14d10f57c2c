"""What the agent does on a host. The server never imports this."""
