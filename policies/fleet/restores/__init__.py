"""What a restored database has forgotten, and keeping that from loosening anything on hosts."""
