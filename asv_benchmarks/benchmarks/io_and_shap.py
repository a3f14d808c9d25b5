"""Input conversion, SHAP values and the start of a process."""

import subprocess
import sys
from functools import cache, partial

from boostcore import BoostRegressor, Dataset

from .datasets import DatasetSpec, generate_dataset
from .timing import N_THREADS, SingleCallBenchmark, _TimeAndMemoryBenchmark, measure_min_seconds, set_unit

DENSE_SPEC = DatasetSpec(20_000, 20)


@cache
def fit_regressor():
    data = generate_dataset(DENSE_SPEC)
    return BoostRegressor(n_estimators=100, n_jobs=N_THREADS).fit(data.X, data.y)


class Ingest(_TimeAndMemoryBenchmark):
    params = ("categories", "strings", "records")
    param_names = ("container",)

    def setup(self, container):
        X = generate_dataset(DatasetSpec(50_000, 22, container="frame")).X
        if container != "categories":
            X = X.astype(dict.fromkeys(X.select_dtypes("category"), str))
        self.run = partial(
            Dataset, X[:5_000].to_dict("records") if container == "records" else X, n_jobs=N_THREADS
        )


class Shap(_TimeAndMemoryBenchmark):
    params = ("path dependent", "interventional", "interactions")
    param_names = ("algorithm",)

    def setup(self, algorithm):
        X = generate_dataset(DENSE_SPEC).X_test
        self.run = {
            "path dependent": partial(fit_regressor().explain, X[:2_000]),
            "interventional": partial(fit_regressor().explain, X[:500], background=X[-50:]),
            "interactions": partial(fit_regressor().explain, X[:200], interactions=True),
        }[algorithm]


class Startup(SingleCallBenchmark):
    def timeraw_import(self):
        return "import boostcore"


class FirstPrediction(SingleCallBenchmark):
    """The time from the start of a process to its first prediction, in multiples of `import numpy`."""

    params = ("load_predictor", "load")
    param_names = ("loader",)

    def setup_cache(self):
        fit_regressor().save("model.boost")

    @set_unit("ratio")
    def track_relative_time(self, loader):
        def measure_process(code):
            return measure_min_seconds(partial(subprocess.run, [sys.executable, "-c", code], check=True), 3)

        code = f"import boostcore, numpy; boostcore.{loader}('model.boost').predict(numpy.zeros((1, 20)))"
        return measure_process(code) / measure_process("import numpy")
