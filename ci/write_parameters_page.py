"""Write docs/parameters.md from the parameter declarations. A test fails if the page is out of date."""

from pathlib import Path

import boostcore
from boostcore.parameters.declaration import ParameterDeclaration, get_declarations

PAGE_PATH = Path(__file__).resolve().parent.parent / "docs" / "parameters.md"
BOOSTING_ESTIMATORS = ("BoostClassifier", "BoostRegressor", "BoostRanker", "BoostSurvival")
OTHER_ESTIMATORS = ("AdaBoostClassifier", "RandomForestClassifier", "RandomForestRegressor")

INTRODUCTION = """# Parameters

All parameters are keyword-only. `fit` raises an error if a value is invalid or would have no effect.

A default of `"auto"` lets the library choose the value. With an integer `n_estimators`, it uses the value in
parentheses. With `n_estimators="auto"`, [automatic training](defaults.md) selects the value.
"""
TABLE_HEADER = "| parameter | default | valid values | description |\n| --- | --- | --- | --- |\n"


def format_row(declaration: ParameterDeclaration) -> str:
    name, default, validator, doc = declaration
    default_text = repr(default).replace("'", '"')
    return f"| `{name}` | `{default_text}` | {validator.description} | {doc} |\n"


def format_estimator_rows(class_name: str) -> list[str]:
    return [format_row(declaration) for declaration in get_declarations(getattr(boostcore, class_name))]


def format_section(title: str, rows: list[str]) -> str:
    return f"\n## {title}\n\n{TABLE_HEADER}{''.join(rows)}"


def render_page() -> str:
    boosting_rows = {name: format_estimator_rows(name) for name in BOOSTING_ESTIMATORS}
    first_rows, *remaining_rows = boosting_rows.values()
    common_rows = [row for row in first_rows if all(row in rows for rows in remaining_rows)]
    sections = [format_section("All four boosting estimators", common_rows)]
    for name, rows in boosting_rows.items():
        sections.append(format_section(name, [row for row in rows if row not in common_rows]))
    for name in OTHER_ESTIMATORS:
        sections.append(format_section(name, format_estimator_rows(name)))
    return INTRODUCTION + "".join(sections)


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
