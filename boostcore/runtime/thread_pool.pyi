from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

class ThreadPool:
    @property
    def n_threads(self) -> int: ...
    def map(self, function: Callable[[_Item, int], _Result], items: Iterable[_Item]) -> list[_Result]: ...

def get_thread_pool(n_threads: int) -> ThreadPool: ...
