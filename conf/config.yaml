defaults:
  - _self_
  - demonstrator: phased_elimination
  - instance: l2
  - truth: instance
  - estimator: bayes
  - experiment: null

d: 6
n_arms: 4000
noise_sd: 0.2
noise: gaussian  # or uniform, rademacher, student_t
seed: 0
trials: 5
view: decisions
compare: [paper, band, lp, best_arm, prior]
# Settings by estimator, such as estimators.paper.simplices=4. The keys are those under estimator/.
estimators: {}
data:
  arms: null
  log: null
  truth: null  # a file of feature, theta, which only scores the estimates
  best_arm: null
  best_mean: null
  columns: {}  # our name: yours, such as data.columns.arm=item
  features: null  # every column of numbers
  categories: []
  time_format: null
  encoding: null  # UTF-8, UTF-16 or Windows-1252, whichever fits
  order: null  # file, or the column that orders the rows
  decimal: null  # point or comma, for numbers such as 1.234
  repair: false
  context: []  # the log's columns that a learner with a model for each arm saw
  interactions: []  # Vowpal Wabbit's -q pairs, such as [UA]
report:  # a sweep's figure and wide table
  x: null  # a swept key
  y: null  # a column of results.csv
  panels: null  # another swept key
recompute: []  # methods whose stored rows are to be made again
keep: 5
replays: 20
workers: null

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
