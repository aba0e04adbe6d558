"""What a step-by-step log says of θ: at each checkpoint, the learner's estimate lay within its walls."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import solve_triangular

from irlbench.core import Gaussian, Likelihood, Mismatch
from irlbench.core.arrays import Array, Bools, Floats, Ints, padded
from irlbench.core.likelihood import Settings
from irlbench.learners.parts.base import TIE_TOLERANCE, Gram, Setup
from irlbench.learners.stepwise.rule import STOP, WalledRule
from irlbench.likelihoods.chain.filter import ChainLikelihood
from irlbench.likelihoods.chain.source import Linearisation
from irlbench.likelihoods.checkpoints.chain import WallsChain, noise_roots
from irlbench.likelihoods.checkpoints.pieces import Pieces, Selection, known_pieces
from irlbench.likelihoods.checkpoints.selection import Checkpoints, Rescaling
from irlbench.likelihoods.hidden import WalledLikelihood, within_reach
from irlbench.samplers.barrier import Centre, Frame, settle, slacks
from irlbench.samplers.polytope import Polytope
from irlbench.samplers.unions import Unions

MOST_FACETS = 192
# Rounding of the features can part two equal scores by this share of a confidence width.
NEAR_TIE = 0.02


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Decisions:
    """The `Hidden` of C checkpoints: the rewards between them, and the learner's perturbations.

    Between two checkpoints the rewards matter through Σ x · reward alone, of rank d at most.
    Checkpoints that are not `used` are padding.
    """

    rule: WalledRule
    rescaling: Rescaling
    setup: Setup
    gram: Gram
    design: Floats  # (n, d)
    rewarded: Bools  # (n,): which values are rewards
    real: Bools  # (n,)
    loadings: Floats  # (C, d, n): the learner's estimates, as linear functions of the values
    arm: Ints  # (C,)
    pairs: Ints | None  # (C, 2), or None if they are unseen
    used: Bools  # (C,)
    moves: "Bools | None"  # (C, m): for a rule that forgives ties, the walls that some reward moves

    def effective(self, theta: Array, settings: Settings) -> Array:
        return theta * self.rescaling.of(settings)

    def spread(self, settings: Settings) -> jax.Array:
        noise_sd = settings.get("noise_sd", self.setup.noise_sd)
        return jnp.where(self.rewarded, noise_sd * self.rescaling.of(settings), 1.0)

    def tilt(self, values: jax.Array) -> float:
        return 0.0

    def allows(self, values: jax.Array) -> jax.Array:
        points = jnp.matmul(self.loadings, values)
        if self.moves is not None:
            pairs = jnp.column_stack([self.arm, self.arm])
            normals, offsets = jax.vmap(partial(self.rule.walls, self.setup))(self.gram, pairs)
            leads = (normals * points[:, None]).sum(axis=2) - offsets
            return (leads >= -TIE_TOLERANCE).all(where=self.moves)
        decided = jax.vmap(partial(self.rule.decide, self.setup))(self.gram, points)
        agrees = jnp.where(decided.stop, STOP, decided.arm) == self.arm
        if self.pairs is not None:
            pairs = jnp.column_stack([decided.leader, decided.challenger])
            agrees &= (pairs == self.pairs).all(axis=1) | decided.stop
        return agrees.all(where=self.used)


@dataclass(frozen=True, eq=False, kw_only=True)
class StepLikelihood(WalledLikelihood):
    """`centre` is in the coordinates of `unconstrained`, and inside the chosen `pieces`."""

    hidden: Decisions
    unconstrained: Gaussian
    centre: Centre
    pieces: Unions
    filtered: ChainLikelihood

    def start(self, shift: Floats) -> Floats:
        centre = self.centre
        tilted = settle(centre, tilt=centre.root @ shift)
        u = centre.u if tilted.broken.any() else tilted.u
        mean, factor = self.unconstrained
        return padded(mean + factor @ u, self.approximation.mean.shape)

    def polytopes(self) -> list[list[Polytope]]:
        chosen, d = self.pieces, self.loadings.shape[1]
        # A wall that no reward can move holds by the tie rule.
        live = self.centre.live[chosen.owner]
        normals = (chosen.normals @ self.loadings[chosen.owner])[live]
        mean, factor = self.approximation
        whitened = Polytope(normals, chosen.offsets[live]).whitened(mean[d:], factor[d:])
        # Rays find the few walls that bound a loose direction, but miss many of the near ones.
        met = whitened.facets(np.zeros(factor.shape[1]), MOST_FACETS // 3)
        rows = list(dict.fromkeys([*met, *np.argsort(-whitened.offsets)]))[:MOST_FACETS]
        return [[Polytope(normals[rows], chosen.offsets[live][rows])]]

    def smooth(self, theta: Array, settings: Settings) -> jax.Array:
        # Fresh perturbations make each round's walls its own: too many to keep, and safe to filter.
        if self.hidden.rule.perturbs:
            return self.filtered.smooth(theta, settings)
        return super().smooth(theta, settings)

    def terms(self, theta: Floats, settings: Mapping[str, Floats]) -> Floats:
        return Likelihood.terms(self, theta, settings)

    def pointwise(self) -> ChainLikelihood:
        return self.filtered


def step_likelihood(
    points: Checkpoints,
    prior: Gaussian,
    choose: Callable[[Checkpoints, Pieces, Frame], Selection] = known_pieces,
) -> StepLikelihood:
    """Exact if every decision is a checkpoint, and each one's leader and challenger are seen."""
    design, rewarded, loadings = _hidden_values(points)
    (count, d, size), rule = loadings.shape, points.rule
    prior = within_reach(prior, points.setup.vectors, points.setup.noise_sd)
    unconstrained = prior.with_readings(design, np.where(rewarded, points.setup.noise_sd, 1.0))
    frame = Frame(loadings @ unconstrained.mean[d:], loadings @ unconstrained.factor[d:])
    pieces = Pieces.of(points)
    chosen, used, centre = choose(points, pieces, frame)
    enclosure = pieces.unions
    # A log may give a tie between the highest scores to any arm.
    forgives_ties = not rule.has_pairs
    if forgives_ties:
        _check_fixed_walls(points, pieces, frame, centre.live)
        enclosure = enclosure._replace(offsets=np.where(centre.live, enclosure.offsets, -np.inf))

    shape = _padded_size(count), d, _padded_size(size)
    rows = np.minimum(np.arange(shape[0]), count - 1)
    gram, arm, pairs = jax.tree.map(lambda x: x[rows], (points.gram, points.arm, points.pairs))
    hidden = Decisions(
        rule,
        points.rescaling,
        points.setup,
        gram,
        design=padded(design, shape[2:]),
        rewarded=padded(rewarded, shape[2:]),
        real=np.arange(shape[2]) < size,
        loadings=padded(loadings, shape),
        arm=arm,
        pairs=pairs,
        used=padded(used, shape[:1]),
        moves=padded(centre.live, shape[:1]) if forgives_ties else None,
    )
    factor = solve_triangular(centre.root, unconstrained.factor.T, lower=True).T
    mean = padded(unconstrained.mean + unconstrained.factor @ centre.u, (d + shape[2],))

    exact = points.complete and bool(used.all()) and not points.hides_pairs
    detail = "" if exact else f"approximate: uses {used.sum()} of the log's decisions"
    if points.hides_pairs:
        detail += ", those whose leader and challenger could be inferred"
    in_use = pieces.unions.only(chosen[used])
    return StepLikelihood(
        hidden=hidden,
        enclosure=enclosure.only(used[enclosure.owner]),
        loadings=hidden.loadings[:count],
        approximation=Gaussian(mean, padded(factor, mean.shape)),
        trajectories=1,
        exact_walls=True,
        unconstrained=unconstrained,
        centre=centre,
        pieces=in_use,
        filtered=ChainLikelihood(
            source=WallsChain(points, in_use), at=Linearisation(mean[None, :d]), unit="decision"
        ),
        free=points.free_settings,
        fixed_because="the learner's widths may depend on it, unless their multiplier is given",
        detail=detail,
        approximate=not exact,
    )


def _check_fixed_walls(points: Checkpoints, pieces: Pieces, frame: Frame, live: Bools) -> None:
    """Those that no reward moves, as in the first round. Any arm may win a tie, or a near one."""
    slack = slacks(pieces.unions.normals, pieces.unions.offsets, frame.base)
    widths = points.implied_gaps(pieces.pairs)[1]
    broken = (~live & (slack < -NEAR_TIE * widths[:, None])).any(axis=1)
    if broken.any():
        raise Mismatch(
            f"whatever its rewards, {points.name} would not make the pull of round "
            f"{points.rounds[broken.argmax()] + 1}, so earlier rounds may be missing"
        )


def _hidden_values(points: Checkpoints) -> tuple[Floats, Bools, Floats]:
    """Their design, which of them are rewards, and the loadings of the estimates."""
    vectors, count = np.asarray(points.setup.vectors), len(points)
    roots = noise_roots(vectors, np.diff(points.gram.counts, axis=0, prepend=0))
    owner = np.repeat(np.arange(count), [root.shape[1] for root in roots])
    seen = owner <= np.arange(count)[:, None]
    loadings = np.asarray(points.gram.inverse) @ np.hstack(roots) * seen[:, None]
    if points.rule.perturbs:
        own = np.eye(count)[:, None, :, None] * points.perturbations()[:, :, None, :]
        loadings = np.dstack([loadings, own.reshape(count, vectors.shape[1], -1)])
    size = loadings.shape[2]
    return padded(np.hstack(roots).T, (size,)), np.arange(size) < len(owner), loadings


def _padded_size(size: int) -> int:
    """Sizes rise in steps, so that few shapes are compiled."""
    step = 32 if 64 < size <= 256 else 64 if size <= 512 else 128
    return 16 if size <= 16 else -(-size // step) * step
