"""Our kernel beside three samplers of truncated Gaussians, on single polytopes.

All get the same walls, without the distant ones, and a point inside. A peer runs at each of several
settings, and its best counts. Its set-up is free, and it may use our metric, whereas our own time
includes finding that metric and warming up. Speed is θ's least bulk ESS a second of processor time.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import hopsy
import jax
import numpy as np
import torch
from botorch.utils.probability.lin_ess import LinearEllipticalSliceSampler
from tmg_hmc import TMGSampler

import irlbench
from irlbench.core import Assumptions, Effort, Gaussian
from irlbench.core.arrays import Floats
from irlbench.core.computing import computing
from irlbench.inference.plain_model import PlainModel
from irlbench.samplers.barrier import Frame, find_centre, persevere
from irlbench.samplers.chains import Chains, Problem
from irlbench.samplers.convergence import bulk_ess
from irlbench.samplers.course import Confined
from irlbench.samplers.polytope import Polytope
from irlbench.samplers.unions import Unions

SECONDS, MOST_BATCHES = 4.0, 10**6
PHASE = 3
# Walls farther than this many standard deviations from the posterior's mean are left out.
REACH = 5.0
HOPSY_STEPS = {
    "TruncatedGaussianProposal": (None,),
    "GaussianCoordinateHitAndRunProposal": (1.0, 3.0),
    "GaussianHitAndRunProposal": (1.0, 3.0),
    "BilliardMALAProposal": (0.1, 0.5),
}

# Yields draws of u, as (chain, draw, entry). What it does before its first yield is set-up.
Sampler = Callable[["Case"], Iterator[Floats]]


class Case(NamedTuple):
    """A standard normal u within the walls. θ is `theta` · u, and `near` is our metric."""

    walls: Polytope
    theta: Floats
    near: Gaussian | None = None


class StandardNormal(NamedTuple):
    """A `Target`."""

    walls: Polytope

    def smooth(self, position: jax.Array) -> jax.Array:
        return -position @ position / 2

    def allows(self, position: jax.Array) -> jax.Array:
        return (self.walls.normals @ position >= self.walls.offsets - 1e-9).all()

    def record(self, position: jax.Array) -> dict[str, Any]:
        return {"latent": {"u": position}}


def one_phase() -> Case:
    seen = irlbench.demonstrate(irlbench.make_instance()).demonstration
    likelihood = PlainModel.of(seen, Assumptions()).likelihood(Effort())
    faces = likelihood.enclosure.regions[PHASE - 1].polytope(likelihood.guides[PHASE - 1].leader)[0]
    prior, own = Gaussian(np.zeros(6), np.eye(6) / 6**0.5), slice(6 * PHASE - 6, 6 * PHASE)
    hidden = likelihood.hidden
    joint = prior.with_readings(hidden.design[own], np.asarray(hidden.spread({}))[own])
    return Case(faces.whitened(joint.mean[6:], joint.factor[6:]), joint.factor[:6])


def linucb() -> Case:
    run = irlbench.demonstrate(irlbench.make_instance(n_arms=20), "linucb", horizon=200)
    likelihood = PlainModel.of(run.demonstration, Assumptions()).likelihood(Effort())
    centre, factor = likelihood.centre, likelihood.unconstrained.factor
    walls = Polytope(
        (centre.normals @ centre.frame.loadings)[centre.live], centre.offsets[centre.live]
    )
    return Case(walls.whitened(np.zeros(factor.shape[1]), np.eye(factor.shape[1])), factor[:6])


def metric(walls: Polytope) -> Gaussian:
    size = walls.normals.shape[1]
    frame = Frame(np.zeros((1, size)), np.eye(size)[None])
    centre = persevere(find_centre(frame, walls.normals[None], walls.offsets[None], np.zeros(size)))
    return Gaussian(centre.u, np.linalg.inv(centre.root).T)


def ours(case: Case) -> Iterator[Floats]:
    yield np.zeros(0)
    near, size = metric(case.walls), case.theta.shape[1]
    confined = [Confined(Unions.of(case.walls), np.eye(size)[None], slice(size))]
    starts = np.tile(near.mean, (4, 1))
    problem = Problem(StandardNormal(case.walls), confined, near, starts, size, 1, True)
    chains = Chains(problem, np.random.default_rng(0))
    chains.warm_up()
    for _ in range(MOST_BATCHES):
        yield chains.run(50 if size > 100 else 500)["latent"]["u"]


def by_hopsy(proposal: str, step: float | None, rounded: bool, case: Case) -> Iterator[Floats]:
    mean, factor = case.near.mean, case.near.factor if rounded else np.eye(len(case.near.mean))
    walls, inverse = case.walls.whitened(mean, factor), np.linalg.inv(factor)
    gaussian = hopsy.Gaussian(-inverse @ mean, inverse @ inverse.T)
    problem = hopsy.Problem(-walls.normals, -walls.offsets, gaussian)
    chain = hopsy.MarkovChain(problem, getattr(hopsy, proposal), np.zeros(len(mean)))
    if step is not None:
        chain.proposal.stepsize = step
    rng, thinning = hopsy.RandomNumberGenerator(0), len(mean) if "HitAndRun" in proposal else 1
    yield np.zeros(0)
    for _ in range(MOST_BATCHES):
        yield mean + hopsy.sample(chain, rng, 10_000 // len(mean), thinning)[1] @ factor.T


def by_botorch(chains: int, case: Case) -> Iterator[Floats]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    sampler = LinearEllipticalSliceSampler(
        (torch.tensor(-case.walls.normals), torch.tensor(-case.walls.offsets)[:, None]),
        interior_point=torch.tensor(case.near.mean)[:, None],
        num_chains=chains,
    )
    yield np.zeros(0)
    for _ in range(MOST_BATCHES):
        yield sampler.draw(20).numpy().reshape(20, chains, -1).swapaxes(0, 1)


def by_tmg(duration: float, case: Case) -> Iterator[Floats]:
    np.random.seed(0)  # noqa: NPY002, as the library draws from there
    size = case.theta.shape[1]
    sampler = TMGSampler(np.zeros((size, 1)), np.eye(size), duration)
    for normal, offset in zip(*case.walls, strict=True):
        sampler.add_constraint(f=normal[:, None], c=-offset)
    point = case.near.mean
    yield np.zeros(0)
    for _ in range(MOST_BATCHES):
        point = sampler.sample(point[:, None], 1, burn_in=0)[0]
        yield point[None, None]


def peers() -> dict[str, dict[str, Sampler]]:
    return {
        "hopsy": {
            f"{name}, step {step}, {'our' if rounded else 'no'} metric": partial(
                by_hopsy, name, step, rounded
            )
            for name, steps in HOPSY_STEPS.items()
            for step in steps
            for rounded in ((True, False) if step is None else (True,))
        },
        "botorch": {f"{count} chains": partial(by_botorch, count) for count in (1, 8, 64)},
        "tmg-hmc": {f"T = {x:.2f}": partial(by_tmg, x) for x in (np.pi / 2, 0.2, 0.02)},
    }


def race(sampler: Sampler, case: Case) -> tuple[float, Floats | None]:
    """The speed, and the draws of θ if there are enough to judge."""
    batches, found = sampler(case), []
    next(batches)
    started = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, 2 * SECONDS)
    with suppress(TimeoutError):
        for batch in batches:
            found.append(batch @ case.theta.T)
            if time.process_time() - started > SECONDS:
                break
    signal.setitimer(signal.ITIMER_PROF, 0)
    seconds = time.process_time() - started
    if sum(batch.shape[1] for batch in found) < 10:
        return 0.0, None
    draws = np.concatenate(found, axis=1)
    return float(np.nan_to_num(bulk_ess(draws).min())) / seconds, draws


def out_of_time(*_: object) -> None:
    raise TimeoutError


def main() -> None:
    signal.signal(signal.SIGPROF, out_of_time)
    for name, case in (("a phase", one_phase()), ("LinUCB", linucb())):
        u = np.concatenate(list(islice(ours(case), 1, 21))).reshape(-1, case.theta.shape[1])
        room = u @ case.walls.normals.T - case.walls.offsets
        walls = Polytope(*(x[room.mean(axis=0) < REACH * room.std(axis=0)] for x in case.walls))
        case = Case(walls, case.theta, metric(walls))
        list(islice(ours(case), 2))  # compiles
        speed, draws = race(ours, case)
        mean, spread = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
        print(f"  {name}, {u.shape[1]} unknowns, {len(walls.offsets)} walls: {speed:.0f} ESS/s")
        for peer, settings in peers().items():
            results = {label: race(sampler, case) for label, sampler in settings.items()}
            # Chains that are stuck have an ESS of about their number, which is no measure of them.
            mixed = {
                label: found
                for label, found in results.items()
                if found[1] is not None and abs(found[1].std(axis=(0, 1)) / spread - 1).max() < 0.25
            }
            label, (best, theirs) = max((mixed or results).items(), key=lambda item: item[1][0])
            if not mixed:
                print(
                    f"    {peer}: no setting reaches the posterior's spread; nominally {best:.1f} ESS/s"
                )
                continue
            shift = abs(theirs.mean(axis=(0, 1)) - mean) / spread
            print(
                f"    {peer} ({label}): {best:.1f} ESS/s, ours is {speed / best:.1f} times that; "
                f"shift {shift.max():.3f} sd, where one standard error is {(best * SECONDS) ** -0.5:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    with computing():
        main()
