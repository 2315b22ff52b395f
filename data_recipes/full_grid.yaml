# The example under the protocol's whole grid (6.7): 27 points and 3 seeds for each network, searched in stages.
# The prices come with skfolio, whose makers offer them for examples only. All twenty are survivors.
name: full_grid
prices: {example: sp500}
events:
  shock_down: {when: "ret(close) < -3 * lag(std(ret(close), 60))", value: "ret(close)"}
  shock_up: {when: "ret(close) > 3 * lag(std(ret(close), 60))", value: "ret(close)"}
  year_high: {when: "close > lag(max(close, 252))", value: "ret(close, 252)"}
  year_low: {when: "close < lag(min(close, 252))", value: "ret(close, 252)"}
  drawdown: {when: "close < 0.8 * max(close, 252)"}
  overbought: {when: "rsi(close, 14) > 70"}
  oversold: {when: "rsi(close, 14) < 30"}
  losing_streak: {when: "sum(ret(close) < 0, 5) == 5", value: "ret(close, 5)"}
  trend: {cross: ["sma(close, 50)", "sma(close, 200)"]}
  swing: {cross: ["ema(close, 12)", "ema(close, 26)"]}
  momentum: {cross: ["ret(close, 126)", 0]}
  volatility:
    state: "rank(std(ret(close), 20), 252)"
    edges: [0.33, 0.67]
    names: [low, mid, high]
    value: "std(ret(close), 20)"
macro: {calendar: us}
label: {horizon: 20, up: 0.05, down: -0.05}
samples: {every: 5}
folds: {first_test: 2010-01-01, test: 2y, validation: 2y, train: expanding}
arms: [majority, random, trailing, logistic, patterns, gru, lstm, transformer, transformer_macro]
grid: {d: [64, 128, 256], layers: [2, 4, 6], lambda_g: [1e-4, 1e-3, 1e-2], search: staged}
seeds: [0, 1, 2]
