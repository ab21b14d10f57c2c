"""What the server and a host send each other."""
