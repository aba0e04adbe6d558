"""Figures from the papers. They are shown beside ours, and never computed from."""

# Guha et al., Table 1: mean relative error (inverse, forward) at 4000 arms and 100 trials.
TABLE_1 = {
    "l1": {
        3: (0.247, 0.053),
        4: (0.352, 0.097),
        5: (0.464, 0.230),
        6: (0.499, 0.401),
        7: (0.551, 0.586),
        8: (0.587, 1.392),
    },
    "l2": {
        3: (0.011, 0.002),
        4: (0.071, 0.002),
        5: (0.108, 0.004),
        6: (0.138, 0.122),
        7: (0.247, 0.391),
        8: (0.281, 1.136),
    },
    "l5": {
        3: (0.054, 0.083),
        4: (0.172, 0.124),
        5: (0.247, 0.178),
        6: (0.338, 0.249),
        7: (0.324, 0.451),
        8: (0.379, 0.722),
    },
}

# Guha et al., Table 2: the same on 6000 users and 4000 movies of MovieLens 25M.
TABLE_2 = {2: (0.2859, 0.0037), 4: (0.3666, 0.0356), 6: (0.3641, 0.1401), 8: (0.5030, 0.4632)}

# Guha et al., Figure 2: slopes of log error on log T over 3 to 6 phases.
SLOPES = {
    "l1": {6: -0.487, 7: -0.491, 8: -0.453},
    "l2": {6: -0.490, 7: -0.435, 8: -0.433},
    "l5": {6: -0.455, 7: -0.427, 8: -0.413},
}

# Xu, Honda and Sugiyama: each arm's pulls in one run on `hard` at d = 5.
HARD_PULLS = {
    "lingape, greedy": (2133, 428889, 19, 34, 33, 11),
    "xy_static": (1298590, 2546604, 2546666, 2546666, 2546666, 1273742),
}
