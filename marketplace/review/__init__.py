"""What a reviewer is told of a release: its state, its baseline, concerns, waivers and comments."""
