"""The packages import one another only as ALLOWED_IMPORTS permits, which has no cycle."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "boostcore"  # a wheel has no Cython sources
PUBLIC_NAMES = "public names"  # as in `from boostcore import load`
TRAINING_IMPORTS = {
    "parameters",
    "data",
    "model",
    "objectives",
    "metrics",
    "tree",
    "inference",
    "diagnostics",
}
ALLOWED_IMPORTS = {  # every package may also import runtime
    "runtime": set(),
    "parameters": set(),
    "data": set(),
    "model": {"data"},
    "objectives": {"data", "model"},
    "metrics": {"data", "model", "objectives"},
    "tree": {"data", "model", "objectives"},
    "inference": {"data", "model"},
    "formats": {"data", "model"},
    "gpu": {"data", "model", "objectives", "tree"},
    "explain": {"data", "model", "inference"},
    "diagnostics": {"data", "model", "inference"},
    "serving": {"formats", "gpu", "inference"},
    "training": TRAINING_IMPORTS | {"gpu"},
    "estimators": TRAINING_IMPORTS | {"gpu", "formats", "explain", "training"},
    "cluster": {"parameters", "data", "model", "formats", "training", "estimators"},
    "dask": {"parameters", "data", "model", "formats", "training", "estimators", "cluster"},
    "spark": {"parameters", "data", "model", "formats", "training", "estimators", "cluster"},
    "inspection": {"data", "model", "objectives", "metrics", "inference", "explain", "diagnostics"},
    "plot": {"data", "model", "explain", "diagnostics", "inspection"},
    "reporting": {
        "data",
        "model",
        "inference",
        "formats",
        "explain",
        "diagnostics",
        "inspection",
        "plot",
    },
    "cli": {"parameters", "data", "model", "formats", "explain", "diagnostics", "inspection", PUBLIC_NAMES},
    "compat": TRAINING_IMPORTS | {"formats", "explain", "training", "plot"},
    "integrations": {"parameters", "model", "training", "estimators"},
    "__main__": {"cli"},
}
SOURCE_PATHS = [
    path
    for path in sorted(PACKAGE_DIRECTORY.rglob("*"))
    if path.suffix in (".py", ".pyi", ".pyx", ".pxd") and path != PACKAGE_DIRECTORY / "__init__.py"
]
CYTHON_IMPORT = re.compile(r"^ *(from \S+ c?import (?:\([^)]*\)|.+)|c?import .+)", re.MULTILINE)


def get_package(path):
    return Path(path.relative_to(PACKAGE_DIRECTORY).parts[0]).stem


def parse_source(text, suffix):
    """Parse Python, or only the import and cimport statements of Cython."""
    if suffix in (".pyx", ".pxd"):
        text = "\n".join(CYTHON_IMPORT.findall(text)).replace("cimport", "import")
    return ast.parse(text)


def iterate_imported_names(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "Imports are absolute."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def find_forbidden_imports(package, text, suffix):
    allowed = ALLOWED_IMPORTS[package] | {package, "runtime"}
    forbidden = []
    for name in iterate_imported_names(ast.walk(parse_source(text, suffix))):
        if name.startswith("boostcore.") and name != "boostcore.__version__":
            imported = name.split(".")[1]
            if (imported if imported in ALLOWED_IMPORTS else PUBLIC_NAMES) not in allowed:
                forbidden.append(name)
    return forbidden


def test_allowed_imports_list_every_package_without_cycle():
    order = list(graphlib.TopologicalSorter(ALLOWED_IMPORTS).static_order())
    assert {get_package(path) for path in SOURCE_PATHS} == set(order) - {PUBLIC_NAMES}
    assert {path.suffix for path in SOURCE_PATHS} == {".py", ".pyi", ".pyx", ".pxd"}


def test_packages_import_only_allowed_packages():
    forbidden = {
        path: find_forbidden_imports(get_package(path), path.read_text("utf-8"), path.suffix)
        for path in SOURCE_PATHS
    }
    assert {path: names for path, names in forbidden.items() if names} == {}


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        ("def import_late():\n    from boostcore.training.trainer import Trainer", ".py"),
        ("import boostcore.estimators.base as base", ".py"),
        ("from boostcore import load", ".py"),
        ("from boostcore.tree.nodes cimport (\n    TreeNode,\n)\ncdef int size", ".pxd"),
        ("cimport boostcore.tree.split_scan", ".pyx"),
    ],
)
def test_import_check_detects_every_import_form(text, suffix):
    assert len(find_forbidden_imports("data", text, suffix)) == 1


def test_only_estimators_import_scikit_learn_at_module_level():
    for path in SOURCE_PATHS:
        if get_package(path) in ALLOWED_IMPORTS["estimators"] | {"runtime"}:
            names = iterate_imported_names(parse_source(path.read_text("utf-8"), path.suffix).body)
            assert not [name for name in names if name.startswith("sklearn")], path


def test_integrations_use_no_private_estimator_member():
    from boostcore.estimators.loading import ESTIMATORS

    classes = {base for estimator_class, _ in ESTIMATORS.values() for base in estimator_class.__mro__}
    members = {name for base in classes if base.__module__.startswith("boostcore") for name in vars(base)}
    private_members = {name for name in members if re.match("_[a-z]", name)}
    assert "_fit" in private_members
    for path in SOURCE_PATHS:
        if (
            get_package(path) in ("cluster", "dask", "spark", "cli", "inspection", "plot", "reporting")
            or path.stem == "cross_validation"
        ):
            nodes = ast.walk(parse_source(path.read_text("utf-8"), path.suffix))
            assert not {node.attr for node in nodes if isinstance(node, ast.Attribute)} & private_members, (
                path
            )


def test_every_compiled_module_has_stub():
    compiled_paths = [path for path in SOURCE_PATHS if path.suffix == ".pyx"]
    assert [path for path in compiled_paths if not path.with_suffix(".pyi").exists()] == []


def test_package_import_loads_no_large_dependency():
    code = "import sys, boostcore; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "scipy", "pandas", "narwhals", "matplotlib"} & set(loaded)
