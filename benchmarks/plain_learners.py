"""The learners as plain NumPy loops, written from their papers and sharing no code with irlbench.

Each takes its rewards' noise from `noise`, and returns its pulls. The tests use them as the
reference, and `benchmarks.learners` as the peer.
"""

from itertools import combinations

import numpy as np
from scipy.optimize import linprog


def first_best(values, floor=1.0):
    best = values.max()
    return int(np.argmax(values >= best - 1e-10 * max(abs(best), floor)))


def norms(rows, inverse):
    return np.sqrt(np.maximum(np.sum(rows @ inverse * rows, axis=1), 0))


def radius(gram, sigma, delta, ridge=1.0, bound=2.0):
    volume = np.sqrt(np.linalg.det(gram) / ridge ** len(gram))
    return sigma * np.sqrt(2 * np.log(volume / delta)) + np.sqrt(ridge) * bound


def run(choose, x, theta, sigma, noise, horizon, ridge):
    gram, moment, pulls = ridge * np.eye(x.shape[1]), np.zeros(x.shape[1]), []
    for t in range(horizon):
        arm = choose(t, gram, moment, pulls)
        if arm is None:
            break
        pulls.append(arm)
        gram += np.outer(x[arm], x[arm])
        moment += x[arm] * (x[arm] @ theta + sigma * noise[t])
    return pulls


def lingape(x, theta, sigma, noise, horizon, epsilon=0.05, delta=0.05, rule="greedy"):
    def choose(t, gram, moment, pulls):
        if t < len(x):
            return t
        inverse = np.linalg.inv(gram)
        scores = x @ inverse @ moment
        i = first_best(scores)
        bounds = (
            scores - scores[i] + radius(gram, sigma, delta / len(x) ** 2) * norms(x - x[i], inverse)
        )
        bounds[i] = -np.inf
        j = first_best(bounds)
        if bounds[j] <= epsilon:
            return None
        y = x[i] - x[j]
        if rule == "greedy":
            return first_best((x @ inverse @ y) ** 2 / (1 + norms(x, inverse) ** 2), 0)
        w = (
            linprog(np.ones(2 * len(x)), A_eq=np.hstack([x.T, -x.T]), b_eq=y)
            .x.reshape(2, -1)
            .sum(0)
        )
        used = np.flatnonzero(w > 1e-12)
        return int(used[first_best(-np.bincount(pulls)[used] / (w[used] / w.sum()), 0)])

    return run(choose, x, theta, sigma, noise, horizon, 1.0)


def xy_static(x, theta, sigma, noise, horizon, epsilon=0.05, delta=0.05):
    pairs = np.array([a - b for a, b in combinations(x, 2)])

    def choose(t, gram, moment, pulls):
        if t < len(x):
            return t
        inverse = np.linalg.inv(gram)
        scores = x @ inverse @ moment
        i = first_best(scores)
        width = 2 * sigma * np.sqrt(2 * np.log(6 * t**2 * len(x) ** 2 / (delta * np.pi**2)))
        if np.all(scores - scores[i] + width * norms(x - x[i], inverse) <= epsilon):
            return None
        before = norms(pairs, inverse) ** 2
        after = np.array([norms(pairs, np.linalg.inv(gram + np.outer(a, a))) ** 2 for a in x])
        return first_best((before - after) @ (before / before.max()) ** 128, 0)

    return run(choose, x, theta, sigma, noise, horizon, 0.0)


def linucb(x, theta, sigma, noise, horizon, delta=0.05):
    def choose(t, gram, moment, pulls):
        inverse = np.linalg.inv(gram)
        return first_best(x @ inverse @ moment + radius(gram, sigma, delta) * norms(x, inverse))

    return run(choose, x, theta, sigma, noise, horizon, 1.0)


def lints(x, theta, sigma, noise, horizon, shakes, delta=0.05):
    def choose(t, gram, moment, pulls):
        inverse = np.linalg.inv(gram)
        shake = radius(gram, sigma, delta) * np.linalg.cholesky(inverse) @ shakes[t]
        return first_best(x @ (inverse @ moment + shake))

    return run(choose, x, theta, sigma, noise, horizon, 1.0)
