"""Users' files in, and the same formats out."""
