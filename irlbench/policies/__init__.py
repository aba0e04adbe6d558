"""What anyone may know of a learner: its designs, schedules and decision rules."""
