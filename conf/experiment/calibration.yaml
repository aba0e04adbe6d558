# An experiment is a list of grids, each a sweep. A key given on the command line replaces the grid's.
name: calibration
grids:
  - [truth=prior, trials=400, "compare=[]", keep=1]
