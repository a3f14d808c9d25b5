"""Draw six plots of one model side by side: python examples/draw_plots.py [PATH]."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from boostcore import BoostClassifier, plot


def simulate_customers(rng: np.random.Generator, n_rows: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Simulate subscribers, and whether each one churns."""
    X = {
        "months": rng.integers(1, 73, n_rows),
        "monthly bill": rng.gamma(9, 7, n_rows).round(2),
        "support calls": rng.poisson(1.5, n_rows),
        "days idle": rng.exponential(8, n_rows).round(),
        "age": rng.integers(18, 80, n_rows),
        "contract": rng.choice(["monthly", "yearly"], n_rows, p=[0.6, 0.4]),
    }
    risk = 2.5 * np.exp(-X["months"] / 14) * (X["monthly bill"] / 60) + X["monthly bill"] / 60
    risk += 0.5 * X["support calls"] + X["days idle"] / 14 - X["age"] / 60 - 1.2 * (X["contract"] == "yearly")
    return X, np.where(rng.logistic(size=n_rows) < risk - 2.5, "yes", "no")


def main(path: str = "plots.png") -> None:
    rng = np.random.default_rng(0)
    training_set = simulate_customers(rng, 8000)
    X, y = simulate_customers(rng, 4000)
    model = BoostClassifier(n_estimators=500, learning_rate=0.05, max_leaves=8, early_stopping_rounds=100)
    model.fit(*training_set, eval_set=[training_set, simulate_customers(rng, 4000)])
    explanation = model.explain(X)

    figure, axes = plt.subplots(2, 3, figsize=(13.5, 6.2), layout="constrained")
    axes_by_title = {
        "Training curves": plot.curves(model, ax=axes[0, 0]),
        "Importances": plot.importances(model, ax=axes[0, 1]),
        "Reliability by contract": plot.reliability(model, X, y, groups=X["contract"], ax=axes[0, 2]),
        "SHAP values": plot.shap_summary(explanation, ax=axes[1, 0]),
        "Why this prediction": plot.waterfall(explanation, row=2, ax=axes[1, 1]),
        "Dependence": plot.dependence(explanation, "months", color_by="monthly bill", ax=axes[1, 2]),
    }
    for text, name in zip(axes[0, 0].get_legend().get_texts(), ["training", "validation"], strict=False):
        text.set_text(name)
    for title, ax in axes_by_title.items():
        ax.set_title(title, loc="left", fontsize=11, fontweight="bold")
    figure.get_layout_engine().set(hspace=0.07, wspace=0.04)
    figure.savefig(path, dpi=115)
    Image.open(path).convert("RGB").quantize(255, Image.Quantize.FASTOCTREE).save(path, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
