"""What an estimator is, and what it returns."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, Literal, NamedTuple, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from irlbench.core.arms import Oracle
from irlbench.core.arrays import Floats
from irlbench.core.caveats import Caveat
from irlbench.core.demonstration import Demonstration
from irlbench.core.errors import InputError, Mismatch, Unsupported
from irlbench.core.likelihood import Assumptions, Likelihood

Status = Literal["ok", "unconverged", "unsupported", "mismatch", "failed"]
# Between warnings, where they are written as one text.
WARNING_SEPARATOR = " | "
# The site of the log in a model that has only one.
LOG = "log"


class LogDraws(NamedTuple):
    """A log in a model, its pointwise likelihood, and draws of its `theta` and its settings."""

    demonstration: Demonstration
    likelihood: Likelihood | None
    posterior: Mapping[str, Floats]
    prior: Mapping[str, Floats]


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws by name. Every array starts with the axes (chain, draw), and `theta` is required.

    `independent` draws come from no Markov chain, so R̂ says nothing of them. `log_priors` and
    `log_likelihoods` hold the log density of each latent and each observed site at every draw.
    Those of the `logs` are costly, so they are computed only for ArviZ.
    """

    draws: Mapping[str, Floats]
    prior: Mapping[str, Floats] = field(default_factory=dict)
    sample_stats: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    # The prior's log density at each draw of θ, from which the information gain follows.
    log_prior: Floats | None = None
    independent: bool = False
    log_priors: Mapping[str, Floats] = field(default_factory=dict)
    log_likelihoods: Mapping[str, Floats] = field(default_factory=dict)
    logs: Mapping[str, LogDraws] = field(default_factory=dict, repr=False)

    @property
    def theta(self) -> Floats:
        """All chains' draws of θ, one a row."""
        return self.draws["theta"].reshape(-1, self.draws["theta"].shape[-1])

    def __repr__(self) -> str:
        return f"Posterior({', '.join(f'{k}: {np.shape(x)}' for k, x in self.draws.items())})"


class Evidence(NamedTuple):
    """The log chance of the choices in so many rounds, with θ and the unknown settings integrated out.

    `of_particles` is the part of it that particles found beyond the sweeps, if rounds may have explored.
    """

    log: float
    rounds: int
    of_particles: float = 0.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """A point estimate of θ, with draws if the method has them. `theta` is None if it gave up.

    `detail` says how it was made, or why it was not. Each of the `warnings` is a reason to doubt it.
    `wider` is the answer of a model that takes the stated settings for mere guesses. `route`
    names the inference that answered, and `evidence` is the model's, if that route gives one.

    `rests_on` names the statements that fix θ's length, such as `alpha=1`. If it is empty, nothing
    does, and only θ's direction means anything. An estimator may leave it to irlbench, as None.
    After a mismatch, `retry` has the keys of the command line that would mend it, if they are known.
    """

    theta: Floats | None
    posterior: Posterior | None = None
    status: Status = "ok"
    detail: str = ""
    approximate: bool = False
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    suspects: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    wider: "Estimate | None" = None
    route: str = ""
    evidence: Evidence | None = None
    rests_on: str | None = None
    retry: tuple[str, ...] = ()

    @property
    def caveats(self) -> tuple[str, ...]:
        """The code of each kind of warning that it has."""
        return tuple(dict.fromkeys(Caveat.of(warning).code for warning in self.warnings))

    def noting(self, note: str) -> "Estimate":
        """The same estimate, with one more remark in its `detail`."""
        return replace(self, detail="; ".join(filter(None, [self.detail, note])))

    def warning(self, *warnings: str) -> "Estimate":
        """The same estimate, with these warnings too."""
        return replace(self, warnings=tuple(dict.fromkeys([*self.warnings, *warnings])))

    def unconverged(self, reason: str) -> "Estimate":
        """The same estimate, marked as one whose method did not finish its work."""
        marked = replace(self, status="unconverged").noting(reason)
        return marked.warning(
            reason if isinstance(reason, Caveat) else Caveat("unconverged", reason)
        )

    def rejected(self, reason: str) -> "Estimate":
        """A mismatch in this estimate's place, which keeps no number of it but the wider answer."""
        return Estimate(
            None,
            None,
            "mismatch",
            reason,
            diagnostics=self.diagnostics,
            wider=self.wider,
            rests_on="",
        )

    def interval(self, level: float = 0.9) -> Floats | None:
        """The lower and the upper ends of each feature's equal-tailed interval."""
        if not 0 <= level <= 1:
            raise InputError(f"level must be a share, such as 0.9; got {level!r}")
        if self.posterior is None:
            return None
        return np.quantile(self.posterior.theta, [(1 - level) / 2, (1 + level) / 2], axis=0)

    def _repr_html_(self) -> str:
        import pandas as pd

        remarks = [self.status, "approximate" if self.approximate else "", self.detail]
        lines = [f"Estimate: {'; '.join(filter(None, remarks))}"]
        lines += [f"Warning: {warning}" for warning in self.warnings]
        text = "".join(f"<p>{escape(line)}</p>" for line in lines)
        if self.theta is None:
            return text
        if self.rests_on == "":
            return text + "<p>Nothing fixes θ's length: see irlbench.directions.</p>"
        if self.rests_on:
            text += f"<p>θ's length rests on {escape(self.rests_on)}.</p>"
        frame = pd.DataFrame({"θ": self.theta})
        if (ends := self.interval()) is not None:
            frame["5%"], frame["95%"] = ends
        return text + frame.to_html(float_format="{:.4g}".format)


class Estimator(Protocol):
    """A frozen dataclass whose fields are its settings.

    With an attribute `assumptions`, it tells the model check what it assumes: see `Assumptions`.
    It is shown a log with `offers`, or one with `unknowns`, only if its attribute `handles` has that word.
    """

    @property
    def sees(self) -> str:
        """`behaviour`, or `oracle` to be told the best arm and its mean as well."""

    def estimate(self, demonstration: Demonstration, rng: np.random.Generator) -> Estimate:
        """May raise `Unsupported` or `Mismatch`, with the reason."""


def apply_estimator(
    estimator: Estimator,
    demonstration: Demonstration,
    oracle: Oracle | None,
    rng: np.random.Generator,
) -> Estimate:
    """Show the estimator only what it declares, and turn its refusals into a status."""
    told = (
        (oracle or demonstration.oracle) if getattr(estimator, "sees", None) == "oracle" else None
    )
    # Its own copies, so that not even a changed shape reaches the next estimator.
    arms = copy(demonstration.arms)
    log = replace(demonstration.log)
    notes = dict(demonstration.notes)
    try:
        _require_handling(estimator, demonstration)
        found: Any = estimator.estimate(
            replace(demonstration, arms=arms, log=log, oracle=told, notes=notes), rng
        )
    except Unsupported as reason:
        return Estimate(None, status="unsupported", detail=str(reason))
    except Mismatch as reason:
        return Estimate(None, status="mismatch", detail=str(reason))
    found = _checked(
        found if isinstance(found, Estimate) else Estimate(found), demonstration.arms.d
    )
    if found.rests_on is not None:
        return found
    if found.theta is None or (told is None and Assumptions.of(estimator).ignores_learner):
        return replace(found, rests_on="")
    of_oracle = [] if told is None else [f"best_mean={told.best_mean:g}"]
    return replace(found, rests_on=", ".join([*scale_statements(demonstration, found), *of_oracle]))


def scale_statements(demonstration: Demonstration, estimate: Estimate) -> list[str]:
    """List what fixes θ's length. A NumPyro model may have stated or sampled settings of its own."""
    logs = [] if estimate.posterior is None else list(estimate.posterior.logs.values())
    if len(logs) != 1:
        return demonstration.learner.fixing_scale(demonstration)
    return log_scale_statements(logs[0])


def log_scale_statements(log: LogDraws) -> list[str]:
    """List what fixes the length of a fitted log's θ. No setting that has draws does."""
    fitted = log.demonstration
    return fitted.learner.fixing_scale(
        replace(fitted, unstated=fitted.unstated.union(log.posterior))
    )


def _require_handling(estimator: Estimator, demonstration: Demonstration) -> None:
    """Mean features and typical settings would give a confident wrong answer."""
    handles = getattr(estimator, "handles", ())
    if demonstration.offers is not None and "offers" not in handles:
        raise Unsupported("needs arms whose features never change")
    unknown = [key for key in demonstration.unknown if key not in demonstration.unstated]
    if unknown and "unknowns" not in handles:
        raise Unsupported(f"needs a stated {unknown[0]}")


def _checked(estimate: Estimate, d: int) -> Estimate:
    if estimate.status not in get_args(Status):
        raise ValueError(
            f"status must be one of {', '.join(get_args(Status))}; got {estimate.status!r}"
        )
    if estimate.posterior is not None:
        draws = np.asarray(estimate.posterior.draws.get("theta"), dtype=np.float64)
        if draws.ndim != 3 or draws.shape[2] != d or not np.isfinite(draws).all():
            raise ValueError(
                f"the draws of θ must be finite, of shape (chain, draw, {d}); got {draws.shape}"
            )
    diagnostics = {str(key): float(value) for key, value in estimate.diagnostics.items()}
    warnings = [estimate.warnings] if isinstance(estimate.warnings, str) else estimate.warnings
    estimate = replace(
        estimate,
        detail=str(estimate.detail),
        route=str(estimate.route),
        diagnostics=diagnostics,
        warnings=tuple(map(Caveat.of, warnings)),
    )
    if estimate.status != "ok" and estimate.theta is None:
        return estimate
    theta = np.array(estimate.theta, dtype=np.float64)
    if theta.shape != (d,):
        raise ValueError(f"θ has the wrong shape: {theta.shape}, where ({d},) is needed")
    if not np.isfinite(theta).all():
        raise ValueError(f"θ holds a NaN or an infinity: {theta}")
    return replace(estimate, theta=theta)
