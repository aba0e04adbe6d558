"""Table 2 of Guha et al.: the error on MovieLens users, by dimension."""

from dataclasses import replace

from irlbench.experiments.beside_published import beside_published
from irlbench.experiments.published import TABLE_2
from irlbench.report.comparison import top_ten_table
from irlbench.report.findings import Findings
from irlbench.store.results import Results

PUBLISHED_SIZE = (6000, 4000)


def findings(results: Results) -> Findings:
    """Table 2 of Guha et al., and the ten best movies."""
    found = beside_published(
        results, "table2", "Table 2 of Guha et al., rerun", {"movielens": TABLE_2}
    )
    sizes = (
        results.table.reindex(columns=["users", "n_arms"]).dropna().astype(int).drop_duplicates()
    )
    stated = [
        f"The ratings gave {users:,} users and {movies:,} movies; the paper sampled 6,000 and 4,000 "
        "of MovieLens 25M"
        + (
            ", so these are other data than the paper's."
            if (users, movies) != PUBLISHED_SIZE
            else "."
        )
        for users, movies in sizes.itertuples(index=False)
    ]
    return replace(
        found, headline=[*found.headline, *stated], blocks=[*found.blocks, top_ten_table(results)]
    )
