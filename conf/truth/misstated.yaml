name: misstated
fault: any  # or none, noise, setting, norm, learner, rows
stated: true  # or false, to name the learner and state nothing else
