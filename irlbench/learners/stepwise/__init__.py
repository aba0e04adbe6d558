"""What the learners that decide round by round have in common."""
