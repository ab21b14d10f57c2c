"""Host groups, and the revisions of their policies."""
