name: study
prices:
  path: prices.csv
label:
  horizon: 5
  up: 0.02
  down: -0.02
universe:
  path: universe.csv
attributes:
  path: kinds.csv
streams:
  news:
    path: news.csv
events:
  drop:
    when: change(close, 1) < -0.02
  news:
    release: news
    value: tone
macro:
  calendar: us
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
effects:
  by:
  - sector
  horizons:
  - 5
