"""Tables with their targets, as users pass them to `fit` and in `eval_set`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.dataset import METADATA_FIELDS, Dataset
from boostcore.data.ingest.sources import create_input_adapter
from boostcore.data.ingest.task_targets import TaskTarget, read_task_target
from boostcore.runtime.collective import SINGLE_PROCESS, Collective


class FitInputs(NamedTuple):
    """A table and its per-row arguments, not yet validated."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None
    groups: Any = None

    def fill_from_dataset(self) -> "FitInputs":
        """Return the inputs with each argument that is None taken from X, if X is a Dataset."""
        if not isinstance(self.X, Dataset):
            return self
        unset_names = [name for name in METADATA_FIELDS if getattr(self, name) is None]
        return self._replace(**{name: getattr(self.X, name) for name in unset_names})

    def read_target(
        self, task: str, classes: np.ndarray | None, n_rows: int, collective: Collective = SINGLE_PROCESS
    ) -> TaskTarget:
        """Validate and encode all arguments but X and groups; see `read_task_target`."""
        inputs = self.fill_from_dataset()
        if task == "ranking" and inputs.qid is None:
            raise ValueError(
                "Ranking needs qid, the query of each row: fit(X, y, qid=...), eval_set=[(X, y, qid)]."
            )
        return read_task_target(
            task,
            inputs.y,
            n_rows,
            classes=classes,
            sample_weight=inputs.sample_weight,
            offset=inputs.offset,
            qid=inputs.qid,
            collective=collective,
        )


def parse_eval_set(eval_set: Any, is_ranking: bool) -> list[FitInputs]:
    """Return one FitInputs for each entry of `eval_set`, which may also be a single entry or None."""
    if eval_set is not None and not isinstance(eval_set, list | tuple):
        raise TypeError(f"eval_set must be a list of (X, y) pairs; got a {type(eval_set).__name__}.")
    if not eval_set:
        return []
    entries = eval_set if _is_eval_set_entry(eval_set[0]) else [eval_set]
    return [_parse_entry(entry, is_ranking) for entry in entries]


def _is_eval_set_entry(item: Any) -> bool:
    """Distinguish [X, y] from an X that is a list of rows: only the former starts with a 2-D table."""
    if not isinstance(item, list) or not item:
        return isinstance(item, tuple)
    first = item[0]
    if isinstance(first, list | tuple):
        return len(first) > 0 and (isinstance(first[0], list | tuple | Mapping) or np.ndim(first[0]) > 0)
    return len(getattr(first, "shape", ())) == 2


def _parse_entry(entry: Any, is_ranking: bool) -> FitInputs:
    """Parse (X, y) or (X, y, extra), where extra is a dict of `fit` arguments, or qid or sample_weight."""
    if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
        raise ValueError(
            'Each entry of eval_set must be (X, y), or (X, y, {"sample_weight": ..., "offset": ...}).'
        )
    arguments = entry[2] if len(entry) == 3 else {}
    if not isinstance(arguments, Mapping):
        arguments = {"qid" if is_ranking else "sample_weight": arguments}
    if unknown := set(arguments) - {"sample_weight", "offset", "qid"}:
        raise ValueError(f"An entry of eval_set takes sample_weight, offset and qid; got {sorted(unknown)}.")
    return FitInputs(entry[0], entry[1], **arguments)


def check_target_names(y: Any, training_y: Any) -> None:
    """Raise ValueError if y has the columns of `training_y` in another order: targets match by index."""
    if all(hasattr(type(table), "columns") or isinstance(table, Mapping) for table in (y, training_y)):
        actual, expected = (list(create_input_adapter(table).names or ()) for table in (y, training_y))
        if actual != expected and sorted(actual) == sorted(expected):
            raise ValueError(f"The evaluation set's y has the columns {actual}: order them as {expected}.")
