"""What publishing a policy would change, and for whom."""
