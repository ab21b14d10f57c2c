"""What a policy says, and what the guard is told of it."""
