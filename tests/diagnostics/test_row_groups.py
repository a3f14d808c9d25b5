import numpy as np
import pytest

from boostcore.diagnostics.row_groups import group_rows

DAYS = np.datetime64("2024-01-01") + np.arange(4000).astype("m8[D]")


@pytest.mark.parametrize(
    ("groups", "expected_names"),
    [
        (["b", "a", None, "b"], ["a", "b", "(missing)"]),
        (list("aaabbbccde"), ["a", "b", "c", "(others)"]),
        ([2023, 2024, 2023], ["2023", "2024"]),
        (np.arange(100.0), ["0 to 24", "25 to 49", "50 to 74", "75 to 99"]),
        (DAYS[:2], ["2024-01-01", "2024-01-02"]),
        (DAYS[:14], ["week of 2024-01-01", "week of 2024-01-08"]),
        (DAYS[:60], ["2024-01", "2024-02"]),
        (DAYS[:150], ["2024-01 to 2024-02", "2024-03 to 2024-04", "2024-05"]),
        (DAYS, ["2024 to 2026", "2027 to 2029", "2030 to 2032", "2033 to 2034"]),
        ([None, None], ["(missing)"]),
    ],
)
def test_group_rows_assigns_every_row_to_one_named_group(groups, expected_names):
    rows_by_group = group_rows(groups, len(groups), max_groups=4)
    assert list(rows_by_group) == expected_names
    assert sorted(np.concatenate(list(rows_by_group.values()))) == list(range(len(groups)))


def test_group_rows_rejects_wrong_length():
    with pytest.raises(ValueError, match="each of the 3 rows"):
        group_rows(["a"], 3)
