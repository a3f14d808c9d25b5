"""Complete fits and predictions. Peak memory is that of the process, including the dataset."""

from boostcore import load

from .datasets import compute_test_loss, generate_dataset, get_predict_method
from .libraries import WORKLOADS, create_boostcore
from .timing import SingleCallBenchmark, set_unit


class Fit(SingleCallBenchmark):
    params = list(WORKLOADS)
    param_names = ("workload",)

    def setup(self, name):
        self.model = create_boostcore(WORKLOADS[name])
        self.data = generate_dataset(WORKLOADS[name].spec)

    def time_fit(self, name):
        self.model.fit(self.data.X, self.data.y)

    def peakmem_fit(self, name):
        self.time_fit(name)


class Predict(SingleCallBenchmark):
    params = list(WORKLOADS)
    param_names = ("workload",)

    def setup_cache(self):
        for name, workload in WORKLOADS.items():
            data = generate_dataset(workload.spec)
            create_boostcore(workload).fit(data.X, data.y).save(f"{name}.boost")

    def setup(self, name):
        self.model = load(f"{name}.boost")
        self.data = generate_dataset(WORKLOADS[name].spec)
        self.predict = get_predict_method(self.model, WORKLOADS[name].is_classification)
        self.row = self.data.X_test[:1]
        # The first calls build the prediction engines.
        self.predict(self.row)
        self.predict(self.data.X_test)

    def time_batch(self, name):
        self.predict(self.data.X_test)

    def peakmem_batch(self, name):
        self.predict(self.data.X_test)

    def time_100_single_rows(self, name):
        for _ in range(100):
            self.predict(self.row)

    @set_unit("loss")
    def track_loss(self, name):
        return compute_test_loss(self.model, self.data, WORKLOADS[name].is_classification)
