"""The text of --help."""

from irlbench.catalog import CATALOG

USAGE = """\
usage: python -m irlbench [-m] [key=value ...]

Recover a linear bandit's reward parameter θ from one run of a learner, without its rewards.

examples:
  python -m irlbench estimator=bayes d=6
  python -m irlbench -m estimator=paper,bayes d=3,4,5 instance=l1,l2
  python -m irlbench instance=movielens instance.path=ml-latest-small d=4
  python -m irlbench data.arms=arms.csv data.log=log.csv

choices (the first is the default):
  instance      {instance}
  demonstrator  {demonstrator}
  estimator     {estimator}
  view          decisions, actions
  truth         {truth}

keys:
  d=6 n_arms=4000 noise_sd=0.2   the size of the instance, and the noise in the rewards
  seed=0 trials=5                the root seed, and the number of demonstrations
  compare=[paper,lp]             other estimators to run on the same demonstrations
  estimator.draws=500            a setting of the estimator; likewise instance.*, demonstrator.*
  estimators.paper.simplices=4   a setting of any estimator, by name
  data.arms, data.log            your own files, with data.best_arm and data.best_mean if known
  keep=5 replays=20              trials that keep their log and draws; predictive replays of each
  workers=2                      processes (default: all cores)
  hydra.run.dir=folder           where to write; a folder that holds results is continued

flags:
  -m, --multirun   sweep over comma-separated values
  --cfg job        print every setting of these choices, and stop
  --version"""


def usage() -> str:
    return USAGE.format(**{kind: ", ".join(names) for kind, names in CATALOG.items()})
