"""The G-optimal design beside cvxpy and accbpg, at 4000 arms."""

import time

import accbpg
import cvxpy
import numpy as np
from threadpoolctl import threadpool_limits

import irlbench
from irlbench.core.arrays import Floats
from irlbench.learners.phased_elimination.design import DESIGN_TOLERANCE, g_optimal_design

MOST_STEPS = 30_000


def by_cvxpy(vectors: Floats) -> Floats:
    """The Gram matrix is one linear map of the weights, which is cvxpy's fastest form."""
    count, d = vectors.shape
    weights = cvxpy.Variable(count, nonneg=True)
    products = np.einsum("ki,kj->ijk", vectors, vectors).reshape(d * d, count)
    gram = cvxpy.reshape(products @ weights, (d, d), order="C")
    cvxpy.Problem(cvxpy.Maximize(cvxpy.log_det(gram)), [cvxpy.sum(weights) == 1]).solve()
    return np.maximum(weights.value, 0)


def by_accbpg(vectors: Floats) -> Floats:
    """Its fastest method, Frank-Wolfe with away steps from a sparse start, asked for our accuracy."""
    np.random.seed(0)  # noqa: NPY002, as the library draws from there
    columns = vectors.T.copy()
    start = accbpg.D_opt_KYinit(columns)
    return accbpg.D_opt_FW_away(columns, start, DESIGN_TOLERANCE, MOST_STEPS, verbose=False)[0]


def main() -> None:
    for name in ("l2", "l1", "l5"):
        arms = [irlbench.make_instance(name, trial=trial).arms.vectors for trial in range(3)]
        seconds = {}
        for solver, repeats in ((g_optimal_design, 100), (by_cvxpy, 1), (by_accbpg, 1)):
            solver(arms[0][:200])
            started = time.process_time()
            designs = [solver(vectors) for vectors in arms * repeats][: len(arms)]
            seconds[solver] = (time.process_time() - started) / len(arms) / repeats
            worst = max(
                np.sum(x @ np.linalg.inv((x.T * design) @ x) * x, axis=1).max()
                for x, design in zip(arms, designs, strict=True)
            )
            print(
                f"  {name} {solver.__name__}: {seconds[solver] * 1e3:.1f} ms, leverage at most "
                f"{worst / 6:.9f} d, up to {max(np.sum(x > 1e-9) for x in designs)} arms"
            )
        for peer in (by_cvxpy, by_accbpg):
            ratio = seconds[peer] / seconds[g_optimal_design]
            print(f"  {name}: {ratio:.1f} times as fast as {peer.__name__.removeprefix('by_')}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
