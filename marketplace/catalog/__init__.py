"""What each marketplace serves: served copies, listings and marketplace.json."""
