"""The text of --help."""

import textwrap
from collections.abc import Sequence

from irlbench.catalog import CATALOG, EXPERIMENTS, build

USAGE = """\
usage: python -m irlbench [-m] [key=value ...]

Recover a linear bandit's reward parameter θ from one run of a learner, without its rewards.

examples:
  python -m irlbench estimator=bayes d=6
  python -m irlbench -m estimator=paper,bayes d=3,4,5 instance=l1,l2
  python -m irlbench instance=movielens instance.path=ml-latest-small d=4
  python -m irlbench demonstrator=lingape d=4
  python -m irlbench experiment=table1 trials=5
  python -m irlbench data.arms=arms.csv data.log=log.csv
  python -m irlbench data.log=log.csv 'data.context=[age,income]' demonstrator=auto
  python -m irlbench instance=contextual demonstrator=lints d=6 n_arms=10

choices (the first is the default):
  instance      {instance}
  demonstrator  {demonstrator}
  estimator     {estimator}
  view          decisions, actions
  truth         {truth}
  experiment    {experiment}
  An instance, demonstrator or estimator may be your own Python file, and an experiment your own YAML.

keys:
  d=6 n_arms=4000 noise_sd=0.2   the size of the instance, and the noise in the rewards
  noise=uniform                  its law: gaussian, uniform, rademacher or student_t
  seed=0 trials=5                the root seed, and the number of demonstrations
  compare=[paper,lp]             other estimators to run on the same demonstrations
  estimator.draws=500            a setting of the estimator; likewise instance.*, demonstrator.*
  estimator.model=model.py       your own NumPyro model, in place of the prior
  estimators.paper.simplices=4   a setting of any estimator, by name
  data.arms, data.log            your own files, with data.best_arm and data.best_mean if known
  data.arms alone                simulate on these arms, with θ from the prior
  data.columns.arm=item          your name for a column; data.features and data.categories pick them
  data.context=[age,income]      the log's columns that a learner with a model for each arm saw
  data.order=file                what orders a log's rows, where that is in doubt: file, or a column
  demonstrator.alpha=unknown     infer a continuous setting, or noise_sd; a prior will do too
  data.encoding=cp1251           the encoding of your text files; data.decimal=comma, their decimal mark
  data.columns.session=block     short runs of one learner, which share its settings
  data.truth=truth.csv           a known θ, by which the estimates from your log are scored
  estimator.doubt=false          skip the wider fit that tests the stated settings on your log
  estimator.route=ep             force an inference: exact, checkpoints, pairs, ep or abc
  estimator.pool=true            one posterior for all the groups of a log
  report.x=d report.y=seconds    the axes of a sweep's figure and wide table; also report.panels
  recompute=mine                 compute this method's rows again, as after editing its file
  keep=5 replays=20              trials that keep their log and draws; predictive replays of each
  workers=2                      processes (default: all cores)
  hydra.run.dir=folder           where to write; a folder that holds results is continued
  hydra/launcher=joblib          or submitit_slurm, submitit_local, ray; each is an extra

flags:
  -m, --multirun       sweep over comma-separated values
  --help               with demonstrator=NAME, print that learner's settings, ranges and priors
  --cfg job            print every setting of these choices, and stop; or hydra, or all; with --resolve
  --info               print what Hydra knows of its plug-ins, search path and defaults, and stop
  --config-dir FOLDER  look there too for configs, such as estimator/long.yaml
  --check FILE         test a plug-in against its contract
  --report FOLDER      rebuild the tables, figures and report from stored results; takes report.*
  --version"""


def usage() -> str:
    """With the choices that the catalog has."""
    choices = {**CATALOG, "experiment": ("null", *EXPERIMENTS)}
    lines = {kind: textwrap.wrap(", ".join(names), 80) for kind, names in choices.items()}
    return USAGE.format(**{kind: f"\n{'':16}".join(parts) for kind, parts in lines.items()})


def learner_help(words: Sequence[str]) -> str:
    """Describe the settings of the learner that these words name, from their declarations."""
    names = [word.partition("=")[2] for word in words if word.startswith("demonstrator=")]
    if not names:
        return ""
    learner = build("demonstrator", names[-1], {})
    lines = [f"The settings of {learner.name}, with their defaults:"]
    for key, declared in learner.declared_settings.items():
        default = getattr(learner, key)
        lines.append(f"  demonstrator.{key}={'null' if default is None else str(default).lower()}")
        lines.append(f"      {declared.describe()}")
    return "\n".join(lines)
