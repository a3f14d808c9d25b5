from boostcore.runtime.collective import Collective
from boostcore.tree.gradient_quantizer import GradientQuantizer

MAX_OUTPUTS: int
WIDE_RANGE: float

class GradientQuantization:
    n_outputs: int
    n_channels: int
    gradient_scale: float
    hessian_scale: float
    is_wide: bool
    has_count_channel: bool
    constant_hessian: float
    mean_hessian: float
    null_split_score: float
    def round_scale_to_power_of_two(self) -> None: ...

def compute_max_magnitudes(quantizer: GradientQuantizer, collective: Collective) -> tuple[float, float]: ...
def choose_quantization(
    quantizer: GradientQuantizer,
    n_outputs: int,
    n_rows: int,
    needs_count: bool,
    quantization_tolerance: float,
    collective: Collective,
) -> GradientQuantization: ...
def next_power_of_two(value: float) -> float: ...
