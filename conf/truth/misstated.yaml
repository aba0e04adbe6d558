name: misstated
fault: any  # or none, noise, setting, norm, learner, rows
