"""Fresh logs from real bandit libraries, each driven through its public interface."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlbench.core.arrays import Floats
from irlbench.core.streams import stream

ARMS, CONTEXT, ROUNDS = list("ABCD"), ["c0", "c1", "c2"], 1000
OFFERS, FEATURES, VW_ROUNDS = 5, ["x0", "x1", "x2", "x3"], 600
NOISE_SD = 0.3


class Made(NamedTuple):
    """A log, and by feature the true θ and least squares on the rewards."""

    log: pd.DataFrame
    theta: dict[str, float]
    pooled: dict[str, float]


class Player(NamedTuple):
    """`choose` takes the round's number and its context, and `learn` the arm and the reward too."""

    choose: Callable[[int, Floats], int]
    learn: Callable[[int, Floats, int, float], None]


def mabwiser(policy: str, seed: int, batch: int = 1, **settings: float) -> Player:
    from mabwiser.mab import MAB, LearningPolicy

    model = MAB(list(range(len(ARMS))), getattr(LearningPolicy, policy)(**settings), seed=seed)
    waiting: list[tuple[int, float, Floats]] = []

    def learn(number: int, context: Floats, arm: int, reward: float) -> None:
        waiting.append((arm, reward, context))
        if number + 1 == len(ARMS) or (number >= len(ARMS) and (number + 1) % batch == 0):
            fit = model.fit if number + 1 == len(ARMS) else model.partial_fit
            fit(*map(np.array, zip(*waiting, strict=True)))
            waiting.clear()

    return Player(lambda n, context: n if n < len(ARMS) else model.predict(context[None]), learn)


def obp(policy: str, seed: int, **settings: float) -> Player:
    import obp.policy

    model = getattr(obp.policy, policy)(len(CONTEXT), len(ARMS), random_state=seed, **settings)
    return Player(
        lambda _, context: int(model.select_action(context[None])[0]),
        lambda _, context, arm, reward: model.update_params(arm, reward, context[None]),
    )


def contextualbandits(seed: int) -> Player:
    from contextualbandits.online import LinUCB

    model = LinUCB(len(ARMS), random_state=seed)
    return Player(
        lambda _, context: int(model.predict(context[None])[0]),
        lambda _, context, arm, r: model.partial_fit(context[None], np.array([arm]), np.array([r])),
    )


def river(seed: int) -> Player:
    from river.bandit import LinUCBDisjoint

    model = LinUCBDisjoint(seed=seed)
    return Player(
        lambda _, context: model.pull(range(len(ARMS)), context=dict(enumerate(context))),
        lambda _, context, arm, reward: model.update(arm, dict(enumerate(context)), reward),
    )


PLAYERS: dict[str, Callable[[int], Player]] = {
    "mabwiser-linucb": lambda seed: mabwiser("LinUCB", seed, alpha=1.0),
    "mabwiser-linucb-batch": lambda seed: mabwiser("LinUCB", seed, batch=50, alpha=1.0),
    "mabwiser-linucb-clicks": lambda seed: mabwiser("LinUCB", seed, alpha=1.0),
    "mabwiser-lints": lambda seed: mabwiser("LinTS", seed, alpha=0.5),
    "mabwiser-lingreedy": lambda seed: mabwiser("LinGreedy", seed, epsilon=0.1),
    "obp-linucb": lambda seed: obp("LinUCB", seed, epsilon=1.0),
    "obp-lints": lambda seed: obp("LinTS", seed),
    "contextualbandits-linucb": contextualbandits,
    "river-linucb": river,
}
VW_ARGUMENTS = {"vw-epsilon": "--epsilon 0.1", "vw-softmax": "--softmax --lambda 10"}


def make_log(kind: str, seed: int) -> Made:
    """Each kind and seed has its own θ and features."""
    rng = stream(seed, "library", kind)
    if kind in VW_ARGUMENTS:
        return _vowpal_log(VW_ARGUMENTS[kind], rng)
    theta = rng.normal(0, len(CONTEXT) ** -0.5, (len(ARMS), len(CONTEXT)))
    contexts = rng.normal(0, len(CONTEXT) ** -0.5, (ROUNDS, len(CONTEXT))).round(4)
    clicks, pulled, rewards = kind.endswith("clicks"), [], []
    theta, baseline = (theta / 4, 0.5) if clicks else (theta, 0.0)
    with warnings.catch_warnings(action="ignore"):
        player = PLAYERS[kind](seed + 1)
        for number, context in enumerate(contexts):
            arm = int(player.choose(number, context))
            mean = baseline + context @ theta[arm]
            reward = float(
                rng.random() < np.clip(mean, 0.02, 0.98) if clicks else rng.normal(mean, NOISE_SD)
            )
            player.learn(number, context, arm, reward)
            pulled.append(arm)
            rewards.append(reward - baseline)
    design = np.einsum("ta,tc->tac", np.eye(len(ARMS))[pulled], contexts).reshape(ROUNDS, -1)
    log = pd.DataFrame(contexts, columns=CONTEXT).assign(arm=np.array(ARMS)[pulled])
    return _made(log, [f"{arm}:{name}" for arm in ARMS for name in CONTEXT], theta, design, rewards)


def _vowpal_log(arguments: str, rng: np.random.Generator) -> Made:
    """It has the column `propensity` too, on every row."""
    from vowpalwabbit import Workspace

    model, d = Workspace(f"--cb_explore_adf --quiet {arguments}"), len(FEATURES)
    theta, offers = (
        rng.normal(0, d**-0.5, d),
        rng.normal(0, d**-0.5, (VW_ROUNDS, OFFERS, d)).round(3),
    )
    pulled, rewards, logged = [], [], []
    for vectors in offers:
        lines = ["|a " + " ".join(map("{}:{}".format, FEATURES, vector)) for vector in vectors]
        chances = np.array(model.predict(lines))
        slot = rng.choice(OFFERS, p=chances / chances.sum())
        rewards.append(rng.normal(vectors[slot] @ theta, NOISE_SD))
        lines[slot] = f"0:{-rewards[-1]}:{chances[slot]} {lines[slot]}"
        model.learn(lines)
        pulled.append(slot)
        logged.append(chances)
    log = pd.DataFrame(offers.reshape(-1, d), columns=FEATURES).assign(
        round=np.repeat(np.arange(VW_ROUNDS), OFFERS),
        arm=np.tile(np.arange(OFFERS), VW_ROUNDS),
        chosen=np.eye(OFFERS, dtype=int)[pulled].ravel(),
        propensity=np.ravel(logged),
    )
    return _made(log, FEATURES, theta, offers[np.arange(VW_ROUNDS), pulled], rewards)


def _made(log: pd.DataFrame, names: list[str], theta: Floats, design: Floats, rewards: Any) -> Made:
    pooled = np.linalg.lstsq(design, rewards)[0]
    return Made(log, *(dict(zip(names, x.ravel().tolist(), strict=True)) for x in (theta, pooled)))
