"""The G-optimal design beside cvxpy, at 4000 arms."""

import time

import cvxpy
import numpy as np
from threadpoolctl import threadpool_limits

import irlbench
from irlbench.core.arrays import Floats
from irlbench.learners.phased_elimination.design import g_optimal_design


def by_cvxpy(vectors: Floats) -> Floats:
    """The Gram matrix is one linear map of the weights, which is cvxpy's fastest form."""
    count, d = vectors.shape
    weights = cvxpy.Variable(count, nonneg=True)
    products = np.einsum("ki,kj->ijk", vectors, vectors).reshape(d * d, count)
    gram = cvxpy.reshape(products @ weights, (d, d), order="C")
    cvxpy.Problem(cvxpy.Maximize(cvxpy.log_det(gram)), [cvxpy.sum(weights) == 1]).solve()
    return np.maximum(weights.value, 0)


def main() -> None:
    for name in ("l2", "l1", "l5"):
        arms = [irlbench.make_instance(name, trial=trial).arms.vectors for trial in range(3)]
        seconds = {}
        for solver, repeats in ((g_optimal_design, 100), (by_cvxpy, 3 if name == "l2" else 1)):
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
        print(f"  {name}: {seconds[by_cvxpy] / seconds[g_optimal_design]:.0f} times as fast")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
