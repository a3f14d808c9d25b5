from boostcore.inference.quantized_layout import QuantizedLayout

class Bitmaps:
    def __init__(self, layout: QuantizedLayout) -> None: ...
