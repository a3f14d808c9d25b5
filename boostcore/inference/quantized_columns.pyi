from boostcore.inference.quantized_layout import QuantizedLayout

class QuantizedColumns:
    def __init__(self, layout: QuantizedLayout, n_features: int) -> None: ...
