"""A cached property whose getter may block on other workers."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class unlocked_cached_property(Generic[Value]):
    """`functools.cached_property` without a lock.

    On Python 3.11 the standard one holds a single lock for all instances. That deadlocks if workers are
    threads of one process and the getter makes a collective call.
    """

    def __init__(self, getter: Callable[[Any], Value]) -> None:
        self.getter = getter

    def __get__(self, instance: Any, owner: type) -> Value:
        if instance is None:  # access on the class, as by inspect.getmembers
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.getter.__name__, self.getter(instance))
