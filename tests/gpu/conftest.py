import pytest

from boostcore.training.backends import get_backend


@pytest.fixture(scope="session")
def cupy():
    """The CuPy module. The test is skipped if CuPy or a GPU is unavailable."""
    try:
        return get_backend("cuda").array_module
    except (ImportError, RuntimeError) as error:
        pytest.skip(str(error))
