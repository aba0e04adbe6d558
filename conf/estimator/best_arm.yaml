name: best_arm
