import pytest
from reference.peer_versions import require_recent_xgboost


@pytest.fixture
def lightgbm():
    return pytest.importorskip("lightgbm")


@pytest.fixture
def xgboost():
    require_recent_xgboost()
    return pytest.importorskip("xgboost")
