import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest

import boostcore
from boostcore import BoostRegressor
from boostcore.parameters.declaration import validate_parameters


def test_declaration_generates_signature_and_docstring():
    parameter = inspect.signature(boostcore.BoostRegressor).parameters["max_leaves"]
    assert (parameter.kind, parameter.default) == (inspect.Parameter.KEYWORD_ONLY, "auto")
    expected = "max_leaves : an integer of at least 2 or None, default='auto'\n    Maximum number of leaves"
    assert expected in inspect.getdoc(boostcore.BoostRegressor)


def test_parameters_page_is_up_to_date():
    script = runpy.run_path(str(Path(__file__).parents[2] / "ci" / "write_parameters_page.py"))
    assert script["PAGE_PATH"].read_text(encoding="utf-8") == script["render_page"]()


def test_integral_floats_are_converted_only_for_integer_parameters():
    values = validate_parameters(
        BoostRegressor(n_estimators=10.0, max_depth=np.float32(4), n_jobs=-1.0, learning_rate=1.0)
    )
    actual = [values[name] for name in ("n_estimators", "max_depth", "n_jobs", "learning_rate")]
    assert repr(actual) == "[10, 4, -1, 1.0]"


@pytest.mark.parametrize("value", [4.5, 0.0, np.inf, np.nan])
def test_integer_parameter_rejects_other_floats(value):
    with pytest.raises(ValueError, match="max_depth must be an integer"):
        validate_parameters(BoostRegressor(max_depth=value))
