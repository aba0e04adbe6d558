"""The learners' rules, written out apart from the product's, for rejection sampling."""

import numpy as np

# The arms of `replay_steps`.
ARMS = np.array([[1.0, 0.0], [0.3, 0.9], [-0.7, 0.5]])


def circle(count, seed):
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, count)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def replay_many(demonstration, theta, noise_sd, rng):
    """Which of many θ give the log."""
    vectors, log, learner = demonstration.arms.vectors, demonstration.log, demonstration.learner
    groups = [(np.arange(len(theta)), np.ones(len(vectors), dtype=bool))]
    noise_sd = np.broadcast_to(noise_sd, len(theta))
    for phase in range(log.phases):
        following = []
        for rows, active in groups:
            pulls = learner.pulls(phase + 1, vectors, active)
            if (pulls != log.pulls[phase]).any():
                continue
            noise = rng.normal(size=(len(rows), len(vectors))) * noise_sd[rows, None]
            totals = theta[rows] @ vectors.T * pulls + noise * np.sqrt(pulls)
            fit = totals @ vectors @ np.linalg.pinv((vectors.T * pulls) @ vectors, rcond=1e-10)
            scores = np.where(active, fit @ vectors.T, -np.inf)
            kept = scores.max(axis=1, keepdims=True) - scores <= 2 * 0.5 ** (phase + 1)
            codes = kept @ 2 ** np.arange(len(vectors))
            for code, first in zip(*np.unique(codes, return_index=True), strict=True):
                if log.eliminated is None or (log.eliminated[phase] == active & ~kept[first]).all():
                    following.append((rows[codes == code], kept[first]))
        groups = following
    return np.concatenate([rows for rows, _ in groups])


def replay_steps(demonstration, theta, rng, **settings):
    """Which of many θ give the log, and LinGapE's pairs. A setting has a value for each θ."""
    log, learner, gram = demonstration.log, demonstration.learner, np.eye(2)
    moments, history = np.zeros_like(theta), np.zeros((len(theta), 0, 2), dtype=np.int8)
    rows, stated = np.arange(len(theta)), vars(learner) | {"noise_sd": demonstration.noise_sd}
    stopped = learner.name == "lingape" and not log.cut_short
    for t in range(log.rounds + stopped):
        inverse, keep = np.linalg.inv(gram), np.ones(len(theta), dtype=bool)
        own = stated | {key: values[rows, None] for key, values in settings.items()}
        events = 9 if learner.name == "lingape" else 1
        radius = own.get("alpha")
        if radius is None:
            confidence = 2 * np.log(events * np.linalg.det(gram) ** 0.5 / 0.05)
            radius = own["noise_sd"] * np.sqrt(confidence) + learner.norm_bound
        estimates = moments @ inverse
        if learner.name == "lints":
            shaken = estimates + own["scale"] * rng.multivariate_normal([0, 0], inverse, len(theta))
            keep = (shaken @ ARMS.T).argmax(axis=1) == log.pulled[t]
        elif learner.name == "linucb":
            bounds = estimates @ ARMS.T + radius * np.sqrt((ARMS @ inverse * ARMS).sum(axis=1))
            keep = bounds.argmax(axis=1) == log.pulled[t]
        elif t >= 3:
            scores, differences = estimates @ ARMS.T, ARMS[:, None] - ARMS
            widths = radius * np.sqrt((differences @ inverse * differences).sum(axis=2)) - np.diag(
                [np.inf] * 3
            )
            leader = scores.argmax(axis=1)
            bounds = scores - scores.max(axis=1, keepdims=True) + widths[leader]
            keep = (bounds.max(axis=1) <= learner.epsilon) == (t == log.rounds)
            if t < log.rounds:
                pair = np.column_stack([leader, bounds.argmax(axis=1)]).astype(np.int8)
                history = np.concatenate([history, pair[:, None]], axis=1)
                after = np.linalg.inv(gram + ARMS[:, :, None] * ARMS[:, None])
                pulls = np.einsum("ijd,ade,ije->ija", differences, after, differences).argmin(
                    axis=2
                )
                keep &= pulls[tuple(pair.T)] == log.pulled[t]
                keep &= log.pairs is None or (pair == log.pairs[t]).all(axis=1)
        noise = (own["noise_sd"] * rng.normal(size=(len(theta), 1)))[keep, 0]
        rows, theta, moments, history = rows[keep], theta[keep], moments[keep], history[keep]
        if t < log.rounds:
            arm = ARMS[log.pulled[t]]
            moments = moments + np.outer(theta @ arm + noise, arm)
            gram = gram + np.outer(arm, arm)
    return rows, history


def threshold_ranges(arms, pulls, fallen, theta, rule, memory, ridge, rng):
    """For each θ and phase, the ends of the range of thresholds under which just these arms fall."""
    active, moments, gram, ends = list(range(len(arms))), 0, 0, []
    for counts, falls in zip(pulls, fallen, strict=True):
        totals = theta @ arms.T * counts + rng.normal(size=(len(theta), len(arms))) * counts**0.5
        moments = totals @ arms + (memory == "all") * moments
        gram = (arms.T * counts) @ arms + (memory == "all") * gram
        inverse = np.linalg.inv(gram + ridge * np.eye(2))
        scores, statistics = moments @ inverse @ arms.T, {}
        best = scores[:, active].max(axis=1)
        for a in active:
            statistics[a] = np.zeros(len(theta))
            for b in set(active) - {a}:
                x, y, z = (np.sqrt(v @ inverse @ v) for v in (arms[a], arms[b], arms[a] - arms[b]))
                lead = (scores[:, b] - scores[:, a]) / {"gap": 1, "interval": x + y}.get(rule, z)
                counted = (scores[:, b] == best) | (rule != "leader")
                statistics[a] = np.maximum(statistics[a], lead * counted)
        gone, active = [a for a in active if falls[a]], [a for a in active if not falls[a]]
        ends.append(
            [np.max([statistics[a] for a in active], 0), np.min([statistics[a] for a in gone], 0)]
        )
    return np.transpose(ends, (1, 2, 0))
