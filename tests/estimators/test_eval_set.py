import numpy as np
import pandas as pd
import pytest

from boostcore import BoostRegressor


@pytest.mark.parametrize(
    "convert",
    [lambda X: X, lambda X: X.to_numpy().tolist(), lambda X: X.to_dict("records")],
    ids=["frame", "lists", "records"],
)
def test_eval_set_accepts_lists_and_tuples(convert, frame_data):
    frame, y, _ = frame_data
    X = convert(frame)
    expected = BoostRegressor(n_estimators=5).fit(X, y, eval_set=[(X, y)]).evals_result_
    for eval_set in ([X, y], (X, y), [[X, y]], ([X, y],)):
        assert BoostRegressor(n_estimators=5).fit(X, y, eval_set=eval_set).evals_result_ == expected


def test_eval_set_rejects_reordered_target_columns(frame_data):
    X, y, _ = frame_data
    targets = pd.DataFrame({"up": y, "down": -y})
    BoostRegressor(n_estimators=5).fit(X, targets, eval_set=[(X, targets)])
    with pytest.raises(ValueError, match="order them"):
        BoostRegressor(n_estimators=5).fit(X, targets, eval_set=[(X, targets[["down", "up"]])])


def test_eval_set_rejects_offset_with_wrong_column_count(frame_data):
    X, y, offset = frame_data
    eval_set = [(X, y, {"offset": np.ones((300, 2))})]
    with pytest.raises(ValueError, match="offset needs 1 column"):
        BoostRegressor(n_estimators=5).fit(X, y, offset=offset, eval_set=eval_set)
