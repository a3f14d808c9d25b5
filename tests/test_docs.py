"""Runs the Python code blocks of each documentation page, in order and in one namespace."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
CODE_BLOCK_PATTERN = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
OPTIONAL_MODULES = {
    *("catboost", "lightgbm", "xgboost", "pandas", "polars", "pyarrow"),
    *("cupy", "dask", "distributed", "openpyxl", "jinja2", "matplotlib", "onnx"),
    *("mlflow", "mlforecast", "onnxruntime", "optuna", "shap", "skforecast", "skops"),
}


def iter_code_blocks(page):
    """Yield each code block, padded with newlines so that tracebacks show the page's line numbers."""
    text = page.read_text("utf-8")
    for block in CODE_BLOCK_PATTERN.finditer(text):
        yield "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])


def skip_without_gpu():
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("needs a GPU")


PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
PAGES_WITH_CODE = [page for page in PAGES if any(iter_code_blocks(page))]


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_page_code_blocks_run(page, tmp_path, monkeypatch):
    if page.stem == "gpu":
        skip_without_gpu()
    namespace = ModuleType(f"page_{page.stem}")
    monkeypatch.setitem(
        sys.modules, namespace.__name__, namespace
    )  # dataclasses and pickle look up classes there
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    try:
        for block in iter_code_blocks(page):
            exec(compile(block, page, "exec"), vars(namespace))
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in OPTIONAL_MODULES:
            raise
        pytest.skip(f"needs {error.name}")
