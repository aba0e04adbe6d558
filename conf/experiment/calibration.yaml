# An experiment's parts are sweeps. A key given on the command line replaces a part's own.
name: calibration
parts:
  prior_draws: truth=prior trials=400 compare=[] keep=1
