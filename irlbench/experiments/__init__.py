"""Jobs, their runner, and the named studies."""
