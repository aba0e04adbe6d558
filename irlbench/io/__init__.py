"""Users' files in, and the run store out."""
