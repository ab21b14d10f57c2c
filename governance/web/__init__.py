"""HTTP plumbing that every interface shares."""
