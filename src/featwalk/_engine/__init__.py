"""The one gate between searches and objectives."""
