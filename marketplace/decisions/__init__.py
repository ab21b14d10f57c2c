"""Approving, rejecting, withdrawing and revoking releases, by a person or automatically."""
