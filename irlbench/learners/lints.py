"""Linear Thompson sampling (Agrawal and Goyal 2013): pull the best arm for a perturbed estimate."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from irlbench.core import InputError
from irlbench.core.checks import check_flag
from irlbench.learners.online.rule import Setting
from irlbench.learners.online.walled import WalledLearner
from irlbench.learners.stepwise.rule import Gram, Setup


@dataclass(frozen=True)
class LinTS(WalledLearner):
    """The perturbation is N(0, scale² A⁻¹). `scale` defaults to LinUCB's confidence radius.

    With a model for each arm and `shared_draw`, one standard normal draw perturbs them all.
    """

    name: ClassVar[str] = "lints"
    keeps_to_setup: ClassVar[bool] = True
    perturbs: ClassVar[bool] = True
    constant: ClassVar[str] = "scale"
    continuous: ClassVar[tuple[str, ...]] = (*WalledLearner.continuous, "scale")

    scale: Setting = None
    _: KW_ONLY
    shared_draw: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("demonstrator.shared_draw", self.shared_draw)

    def perturbation(self, setup: Setup, gram: Gram) -> jax.Array:
        scale = self.radius(setup, gram) if self.scale is None else setup.radius
        root = jnp.linalg.cholesky(gram.inverse)
        if not self.shared_draw:
            return scale * root
        n_arms, d = setup.vectors.shape
        if d % n_arms:
            raise InputError(f"{self.name} with shared_draw needs a model for each arm")
        return scale * (root @ np.eye(d)[np.arange(d) % (d // n_arms)])
