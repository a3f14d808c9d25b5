from boostcore.data.table import Block

class BlockView:
    def __init__(self, block: Block, n_features: int) -> None: ...
