defaults:
  - _self_
  - demonstrator: phased_elimination
  - instance: l2
  - truth: instance
  - estimator: bayes
  - experiment: null

# The manual's table of keys is made from the comments below.
d: 6  # The features, up to 64, or 1000 for offers that change.
n_arms: 4000  # The arms, up to a million. A learner that works round by round has 20 by default.
noise_sd: 0.2  # The standard deviation of the reward noise. `unknown` means LogNormal(-1.2, 1). For a log that is read, it is inferred unless stated.
noise: gaussian  # The law of simulated noise, scaled to `noise_sd`. Or `uniform`, `rademacher`, or `student_t` with 5 degrees of freedom. Every likelihood stays Gaussian.
seed: 0  # The root seed.
trials: 5  # The number of demonstrations.
view: decisions  # It shows pulls and eliminations, or leaders and challengers. `actions` shows pulls alone.
compare: [paper, band, lp, best_arm, prior]  # Other estimators to run on the very same demonstrations. The default follows the learner.
estimators: {}  # `estimators.<name>.<setting>` holds wherever that estimator appears. `estimator.<setting>` wins over it.
recompute: []  # Estimators, learners or instances whose stored rows are to be made again.
keep: 5  # The trials that keep their log and draws on disk, in each cell: one combination of the settings that make demonstrations.
replays: 20  # The learner's runs on draws of the prior and of the posterior, in each kept posterior. On a million rounds they take minutes; 0 skips them.
workers: null  # Processes, each on one thread. By default, every core that has enough to do.
report:
  x: null  # The swept key along a sweep's figure and wide table.
  y: null  # The column of `results.csv` that they show.
  panels: null  # The swept key that makes their first panels.
data:
  arms: null  # The file of arms. With no log, irlbench simulates on them, with θ from the estimator's prior.
  log: null  # The log, which then decides `d`, `n_arms` and `trials`.
  truth: null  # A file of the true θ. It scores the estimates, and no estimator sees it.
  best_arm: null  # The best arm's id, for the estimators that need the oracle.
  best_mean: null  # Its mean reward.
  columns: {}  # `data.columns.<ours>=<yours>` gives your name for a column, and `null` says that there is none. `id` names the arms' file's, if it differs from the log's `arm`. `session` may list several.
  features: null  # The feature columns, as `[a,b]`. By default, every column of numbers. `[]` takes only the ids of an arms' file.
  categories: []  # Columns to encode with one feature for each value.
  context: []  # The log's columns that a learner with a model for each arm saw.
  interactions: []  # Vowpal Wabbit's `-q` pairs, such as `[UA]`.
  order: null  # `file`, or the column that orders the rows, where the file leaves that in doubt. Equal values keep the file's order.
  time_format: null  # Such as `%d/%m/%Y %H:%M`, for dates that could have the day or the month first, or whose form is not recognised.
  encoding: null  # Such as `cp1251` or `cp932`. UTF-8, UTF-16 and Windows-1252 need no key. Another Latin code page passes for Windows-1252, so name it.
  decimal: null  # `point` or `comma`, for a file in which `1.234` may be a thousand.
  repair: false  # Lets an arm of `phased_elimination` reappear after its elimination, and lets rounds be missing. `estimator=tolerant` sets it.

hydra:
  job:
    name: irlbench
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweeper:
    params: {}
  sweep:
    dir: ${hydra.run.dir}
    subdir: jobs/${hydra.job.num}
