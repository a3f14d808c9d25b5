"""Three quantiles from one model, on simulated delivery times that vary more over long distances."""

import numpy as np

from boostcore import BoostRegressor

QUANTILE_LEVELS = [0.1, 0.5, 0.9]


def simulate_deliveries(n_deliveries: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return X with the distance in kilometers and the hour of the day, and the duration in minutes."""
    rng = np.random.default_rng(seed)
    distance = rng.uniform(1, 20, n_deliveries)
    hour = rng.uniform(6, 22, n_deliveries)
    minutes_per_km = np.where(np.abs(hour - 17) < 2, 3.0, 2.0)
    minutes = 10 + distance * minutes_per_km * rng.lognormal(0, 0.3, n_deliveries)
    return np.column_stack([distance, hour]), minutes


X, minutes = simulate_deliveries(8_000, seed=0)
X_test, minutes_test = simulate_deliveries(4_000, seed=1)

model = BoostRegressor(objective="quantile", quantile=QUANTILE_LEVELS, n_estimators=100, max_depth=3)
model.fit(X, minutes)

print("Fraction of new simulated deliveries")
for level, bound in zip(QUANTILE_LEVELS, model.predict(X_test).T, strict=True):
    print(f"  below the {level} quantile: {np.mean(minutes_test < bound):.3f}")

trips = np.array([[2.0, 11.0], [15.0, 11.0], [15.0, 17.0]])
for (distance, hour), (low, median, high) in zip(trips, model.predict(trips), strict=True):
    print(f"{distance:.0f} km at {hour:.0f}:00 takes {median:.0f} minutes ({low:.0f} to {high:.0f})")
