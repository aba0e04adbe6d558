"""Instances from MovieLens: movies' factors are the arms, and a user's factors are θ."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy.sparse import csr_array

from irlbench.core import Arms, InputError
from irlbench.core.checks import check_between, check_choice, check_flag, check_integer
from irlbench.core.folders import cache_folder, source_hash
from irlbench.core.settings import setting
from irlbench.core.streams import fingerprint, stream
from irlbench.io.files import file_hash, written_atomically
from irlbench.io.ratings import find_ratings, read_ratings
from irlbench.simulation.factorisation import factorise
from irlbench.simulation.instances import Instance, unit_prior

logger = logging.getLogger(__name__)
# The code that reads the ratings and factorises them.
PACKAGE = Path(__file__).parents[1]
CODE = source_hash([*PACKAGE.glob("io/*.py"), *PACKAGE.glob("simulation/*.py")])


@dataclass(frozen=True)
class MovieLens:
    """Up to `users` random users, and `n_arms` of the movies that they rated.

    `rescale` moves a constant from the users' factors to the movies', so that θ has the default
    prior's mean square norm of 1. That changes no reward, and so no log of phased elimination.
    """

    path: str | None = setting("The ratings.", None)
    users: int = setting("The most users to factorise.", 6000)
    movies: str = setting("Or `random`: which `n_arms` movies.", "most_rated")
    ridge: float = setting("The factorisation's penalty for each rating.", 0.05)
    sweeps: int = setting("The factorisation's passes.", 30)
    centre: bool = setting("Subtract the mean rating.", False)
    rescale: bool = setting("Give θ the default prior's scale.", True)

    def __post_init__(self) -> None:
        check_integer("instance.users", self.users, 1)
        check_choice("instance.movies", self.movies, ["most_rated", "random"])
        check_between("instance.ridge", self.ridge, 0)
        check_integer("instance.sweeps", self.sweeps, 1, 10_000)
        check_flag("instance.centre", self.centre)
        check_flag("instance.rescale", self.rescale)

    @property
    def source(self) -> Path:
        """The file whose content decides the instances."""
        return find_ratings(self.path)

    def draw(self, d: int, n_arms: int, seed: int, trial: int) -> Instance:
        """Successive trials take different users, until all have been used."""
        factors = self._cached_factors(d, n_arms, seed)
        count = len(factors["users"])
        user = stream(seed, "movielens", "order").permutation(count)[trial % count]
        arms = Arms(factors["movies"], tuple(factors["movie_ids"]))
        notes = {"user": str(factors["user_ids"][user]), "users": str(count)}
        return Instance(arms, factors["users"][user], notes, factors["counts"], prior=unit_prior(d))

    def _cached_factors(self, d: int, n_arms: int, seed: int) -> dict[str, np.ndarray]:
        settings = asdict(self) | {"path": file_hash(self.source)}
        key = fingerprint([CODE, settings, d, n_arms, seed])
        cached = cache_folder("movielens") / f"{key[:32]}.npz"
        try:
            with cached.open("rb") as file:
                return dict(np.load(file))
        except (OSError, ValueError, EOFError, BadZipFile):
            factors = self._factors(d, n_arms, seed)
        try:
            with written_atomically(cached) as temporary, temporary.open("wb") as output:
                np.savez(output, allow_pickle=False, **factors)
        except OSError as error:
            logger.warning("the factors could not be cached (%s); set IRLBENCH_CACHE", error)
        return factors

    def _factors(self, d: int, n_arms: int, seed: int) -> dict[str, np.ndarray]:
        users, movies, ratings = read_ratings(self.source)
        rng = stream(seed, "movielens", "factors")
        sampled = np.isin(users, rng.permutation(np.unique(users))[: self.users])
        movie_ids, counts = np.unique(movies[sampled], return_counts=True)
        if len(movie_ids) < d:
            raise InputError(f"{self.source} gives {len(movie_ids)} movies, fewer than d={d}")
        by_ratings = np.argsort(-counts, kind="stable")
        order = rng.permutation(len(counts)) if self.movies == "random" else by_ratings
        movie_ids = np.sort(movie_ids[order[:n_arms]])
        used = sampled & np.isin(movies, movie_ids)
        user_ids, rows = np.unique(users[used], return_inverse=True)
        values = ratings[used] - (ratings[used].mean() if self.centre else 0.0)
        matrix = csr_array((values, (rows, np.searchsorted(movie_ids, movies[used]))))
        if matrix.nnz != len(values):
            raise InputError(f"{self.source} has more than one rating of a movie by the same user")
        user_factors, movie_factors = factorise(matrix, d, self.ridge, self.sweeps, rng)
        scale = (np.sqrt((user_factors**2).sum(axis=1).mean()) if self.rescale else 0.0) or 1.0
        return {
            "users": user_factors / scale,
            "movies": movie_factors * scale,
            "counts": np.bincount(matrix.indices),
            "user_ids": user_ids,
            "movie_ids": movie_ids,
        }
