"""What a loader reads: datasets, mixes and curricula."""
