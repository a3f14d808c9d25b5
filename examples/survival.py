"""Time to failure with the Cox and accelerated-failure-time losses, on simulated pumps.

A pump that was still running when observation ended is censored: its time is only a lower bound.
"""

import numpy as np

from boostcore import BoostSurvival


def simulate_pumps(n_pumps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return X with load and temperature, and y with the months observed and whether the pump failed."""
    rng = np.random.default_rng(seed)
    load, temperature = rng.random((2, n_pumps))
    lifetime = 60 * np.exp(-load - 1.2 * load * (temperature > 0.6)) * rng.weibull(2, n_pumps)
    censoring_time = rng.uniform(12, 60, n_pumps)
    y = np.column_stack([np.minimum(lifetime, censoring_time), lifetime <= censoring_time])
    return np.column_stack([load, temperature]), y


X, y = simulate_pumps(4_000, seed=0)
X_test, y_test = simulate_pumps(2_000, seed=1)
pumps = {"A cool pump under light load": [0.2, 0.3], "A hot pump under heavy load": [0.9, 0.8]}

print("Concordance on new simulated pumps")
for objective in ("cox", "aft"):
    model = BoostSurvival(objective=objective, n_estimators=80, max_depth=3).fit(X, y)
    print(f"{objective}: {model.score(X_test, y_test):.3f}")
    probabilities = model.predict_survival(np.array(list(pumps.values())), times=[24])[:, 0]
    for pump, probability in zip(pumps, probabilities, strict=True):
        print(f"  {pump} survives 24 months with probability {probability:.0%}")
