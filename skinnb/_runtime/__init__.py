"""Infrastructure that no lesson teaches: parallel map, cache and atomic output."""
