"""Claim counts with the Poisson loss, on simulated motor policies with different exposures.

The log of the exposure is an offset, so the trees learn the annual claim rate. Requires pandas.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance

from boostcore import BoostRegressor

REGION_RISK = {"city": 1.6, "suburb": 1.0, "country": 0.7}


def simulate_policies(n_policies: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """Return the policies, their exposures in years, their claim counts and their true annual claim rates."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 85, n_policies)
    power = rng.integers(40, 250, n_policies)
    policies = pd.DataFrame({"age": age, "power": power, "region": rng.choice(list(REGION_RISK), n_policies)})
    rate = 0.15 * policies["region"].map(REGION_RISK).to_numpy() * np.exp(power / 250)
    rate *= 1 + 3 * np.exp((18 - age) / 6)
    years = rng.uniform(0.1, 1, n_policies)
    return policies, years, rng.poisson(rate * years), rate


policies, years, claims, _ = simulate_policies(30_000, seed=0)
new_policies, new_years, new_claims, true_rate = simulate_policies(30_000, seed=1)

model = BoostRegressor(objective="poisson", n_estimators=150, max_depth=3, monotone_constraints={"power": 1})
model.fit(policies, claims, offset=np.log(years))

expected_counts = {
    "constant rate": claims.sum() / years.sum() * new_years,
    "BoostRegressor": model.predict(new_policies, offset=np.log(new_years)),
    "true rates": true_rate * new_years,
}
print("Mean Poisson deviance on new simulated policies")
for name, counts in expected_counts.items():
    print(f"{name:>20}: {mean_poisson_deviance(new_claims, counts):.4f}")
