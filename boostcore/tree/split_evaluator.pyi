from typing import Any

class SplitEvaluator:
    partition: Any
    def set_gradients(self, quantized_gradients: Any) -> None: ...
