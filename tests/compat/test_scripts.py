"""Scripts written for LightGBM and XGBoost give the same score within 1% with only their import changed."""

import pytest
from reference.peer_scripts import SCRIPT_PATHS, run_script
from threadpoolctl import threadpool_limits


def test_there_are_twenty_scripts():
    assert len(SCRIPT_PATHS) == 20


@pytest.mark.filterwarnings("ignore:The y_prob values do not sum to one")
@pytest.mark.parametrize("path", SCRIPT_PATHS, ids=lambda path: path.stem)
def test_script_scores_agree(path, request, tmp_path, monkeypatch):
    request.getfixturevalue(path.stem.partition("_")[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # the thread count of LightGBM's estimators
    with threadpool_limits(1):
        expected = run_script(path, use_boostcore=False)
    assert run_script(path, use_boostcore=True) == pytest.approx(expected, rel=0.01)
