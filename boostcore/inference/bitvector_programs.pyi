from boostcore.inference.bitmaps import Bitmaps
from boostcore.inference.quantized_layout import QuantizedLayout
from boostcore.model.forest import Forest

class ForestProgram:
    def __init__(self, forest: Forest, layout: QuantizedLayout, bitmaps: Bitmaps) -> None: ...
