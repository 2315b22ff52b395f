name: study
prices:
  path: prices.csv
label:
  horizon: 5
  up: 0.02
  down: -0.02
events:
  drop:
    when: change(close, 1) < -0.02
folds:
  first_test: '2010-07-01'
  test: 3m
  validation: 2m
arms:
- majority
- logistic
training:
  penalties:
  - 0.1
  epochs: 2
grid:
  d:
  - 8
  layers:
  - 1
seeds:
- 0
