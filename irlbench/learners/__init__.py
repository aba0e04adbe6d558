"""One module or package for each learner: its settings, rule, play, likelihood and check."""
