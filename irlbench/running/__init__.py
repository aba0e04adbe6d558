"""Jobs, and the work that turns them into stored results."""
