"""The argument parser. The parameter flags of `fit` are generated from the estimators' declarations."""

import argparse
import ast
from typing import Any, NoReturn

import boostcore
from boostcore.parameters import definitions
from boostcore.parameters.declaration import ParameterDeclaration, get_declarations
from boostcore.parameters.validators import BOOLEAN

PARAMETER_GROUPS = (
    definitions.BoostingParameters,
    definitions.ClassWeightParameters,
    definitions.ClassificationOptions,
    definitions.RegressionOptions,
    definitions.SurvivalOptions,
)
# callbacks and warm_start require Python objects. The file reader has flags for the others.
PARAMETERS_WITHOUT_FLAG = ("callbacks", "warm_start", "categorical_features", "decimal", "date_format")
PARAMETERS = [
    declaration
    for group in PARAMETER_GROUPS
    for declaration in get_declarations(group)
    if declaration.name not in PARAMETERS_WITHOUT_FLAG
]
TASKS = ("classification", "regression", "ranking", "survival")
# A role is the purpose of an input column that is neither a feature nor a target.
ROLE_HELP = {
    "weight": "The sample weight of each row.",
    "offset": "A value added to each row's raw score, such as the log of an exposure.",
    "qid": "The query id of each row, for ranking.",
    "event": "For survival: 1 if the event occurred at the target time, and 0 if the row is censored.",
    "groups": "The group label of each row. fit keeps a group in one fold; report gives metrics by group.",
}
COLUMN_LIST_OPTIONS: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}


class OneLineErrorParser(argparse.ArgumentParser):
    """An argument parser that prints a usage error as one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def format_flag(parameter_name: str) -> str:
    return "--" + parameter_name.replace("_", "-")


def parse_parameter_value(text: str) -> Any:
    """Parse "none", a Python literal, a string, or a comma-separated list of strings."""
    if text == "none":
        return None
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text.split(",") if "," in text else text
    return list(value) if isinstance(value, tuple) else value


def _parse_derived_features(text: str) -> Any:
    """Parse like `parse_parameter_value`, but return a single kind as a list."""
    value = parse_parameter_value(text)
    return [value] if isinstance(value, str) and value != "auto" else value


def create_parser() -> OneLineErrorParser:
    parser = OneLineErrorParser(
        prog="boostcore",
        description="Gradient boosting on CSV, xlsx, Parquet and LibSVM files.",
        epilog="Example: boostcore fit data.csv --target y --output model.boost",
    )
    parser.add_argument("--version", action="version", version=f"boostcore {boostcore.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_fit_command(subparsers)
    _add_predict_commands(subparsers)
    _add_evaluate_commands(subparsers)
    _add_inspect_commands(subparsers)
    _add_model_commands(subparsers)
    return parser


def _add_fit_command(subparsers: Any) -> None:
    fit = _add_command(subparsers, "fit", "fit_command", "Train a model and print its validation scores.")
    fit.usage = "%(prog)s FILE [FILE ...] --target COLUMN --output MODEL [options]"
    _add_input_arguments(fit)
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
    fit.add_argument("--task", choices=TASKS, help="Inferred from the target and the flags by default.")
    fit.add_argument(
        "--validation", nargs="+", metavar="FILE", help="Validation data, for metrics and early stopping."
    )
    fit.add_argument(
        "--bins-folder",
        dest="bins_directory",
        metavar="DIRECTORY",
        help="Store the binned table in this directory instead of in memory.",
    )
    column_group = _add_column_arguments(fit, "weight", "offset", "qid", "event", "groups")
    column_group.add_argument("--ignore", **COLUMN_LIST_OPTIONS, help="Columns to exclude, such as ids.")
    column_group.add_argument(
        "--categorical-features", **COLUMN_LIST_OPTIONS, help="Columns to read as categorical."
    )
    parameter_group = fit.add_argument_group(
        "parameters",
        "Unset parameters are tuned automatically. With --n-estimators, they have the value in brackets.",
    )
    parameter_group.add_argument(
        "--objective",
        metavar="NAME",
        default=argparse.SUPPRESS,
        help="The loss function, such as poisson or quantile.",
    )
    for declaration in PARAMETERS:
        _add_parameter_argument(parameter_group, declaration)


def _add_parameter_argument(group: Any, declaration: ParameterDeclaration) -> None:
    """Add the flag of an estimator parameter. If it is not passed, the namespace lacks the attribute."""
    options: dict[str, Any]
    if declaration.validator is BOOLEAN:
        options = {"action": argparse.BooleanOptionalAction}
    elif declaration.name == "time_column":  # a name such as 2024 is not an index
        options = {"type": lambda text: None if text in ("none", "None") else text, "metavar": "COLUMN"}
    elif declaration.name == "derived_features":
        options = {"type": _parse_derived_features, "metavar": "KINDS"}
    else:
        options = {"type": parse_parameter_value, "metavar": "VALUE"}
    help_text = declaration.doc
    if declaration.validator.description.startswith('"'):  # a list of string choices
        help_text += f" Accepts {declaration.validator.description}."
    group.add_argument(
        format_flag(declaration.name), default=argparse.SUPPRESS, help=help_text.replace("%", "%%"), **options
    )


def _add_predict_commands(subparsers: Any) -> None:
    predict = _add_command_with_model(
        subparsers, "predict", "predict_commands", "Write a prediction for each row."
    )
    predict.add_argument("--raw", action="store_true", help="Write raw scores, without the link function.")
    predict.add_argument(
        "--interval", type=float, metavar="COVERAGE", help="Add a prediction interval with this coverage."
    )
    explain = _add_command_with_model(
        subparsers, "explain", "predict_commands", "Write the SHAP values of each row."
    )
    explain.add_argument(
        "--reasons", type=int, metavar="N", help="Write only the N largest, with their columns."
    )
    explain.add_argument(
        "--direction",
        choices=("positive", "negative"),
        help="Only reasons that raise, or lower, the raw score.",
    )
    for command in (predict, explain):
        _add_input_arguments(command)
        _add_table_output(command)
        command.add_argument(
            "--keep", **COLUMN_LIST_OPTIONS, help="Columns to copy to the output, such as ids."
        )
        command.add_argument("--offset", metavar="COLUMN", help=ROLE_HELP["offset"])


def _add_evaluate_commands(subparsers: Any) -> None:
    evaluate = _add_command_with_model(
        subparsers, "evaluate", "evaluate_commands", "Print a model's metrics on labeled data."
    )
    _add_input_arguments(evaluate)
    evaluate.add_argument("--json", action="store_true", help="Print the metrics as JSON.")
    evaluate.add_argument(
        "--metric", nargs="+", default=[], metavar="NAME", help="Other metrics, such as gini or mape."
    )
    _add_column_arguments(evaluate, "weight", "offset", "qid", "event")
    report = _add_command_with_model(
        subparsers, "report", "evaluate_commands", "Write an HTML evaluation report."
    )
    _add_input_arguments(report)
    report.add_argument("-o", "--output", required=True, metavar="PAGE", help="The HTML file to write.")
    _add_column_arguments(report, "weight", "offset", "qid", "event", "groups")


def _add_inspect_commands(subparsers: Any) -> None:
    summaries = {
        "shapes": "Write the tables of an additive model.",
        "dependence": "Write the partial dependence on one or two columns.",
        "importance": "Write the permutation importance of each column.",
        "label-errors": "Refit a model on folds, and rank the rows by their out-of-fold loss.",
    }
    commands = [
        _add_command_with_model(subparsers, name, "inspect_commands", text)
        for name, text in summaries.items()
    ]
    _, dependence, importance, label_errors = commands
    for command in commands:
        _add_table_output(command)
    for command in (dependence, importance, label_errors):
        _add_input_arguments(command)
    dependence.add_argument("--column", nargs="+", required=True, help="One column, or a pair.")
    dependence.add_argument("--grid", type=int, metavar="N", help="The maximum number of values of a column.")
    dependence.add_argument("--raw", action="store_true", help="Average raw scores instead of predictions.")
    dependence.add_argument("--weight", metavar="COLUMN", help=ROLE_HELP["weight"])
    offset = dependence.add_mutually_exclusive_group()
    offset.add_argument("--offset", metavar="COLUMN", help=ROLE_HELP["offset"])
    offset.add_argument("--constant-offset", type=float, metavar="NUMBER", help="The offset of all rows.")
    importance.add_argument("--metric", metavar="NAME", help="By default, the first one of evaluate.")
    importance.add_argument(
        "--n-repeats", type=int, default=5, metavar="N", help="Permutations per column [5]."
    )
    _add_column_arguments(importance, "weight", "offset", "qid", "event")
    label_errors.add_argument("--cv", type=int, default=5, metavar="N", help="The number of folds [5].")
    label_errors.add_argument(
        "--keep", **COLUMN_LIST_OPTIONS, help="Columns to copy to the output, such as ids."
    )
    _add_column_arguments(label_errors, "weight", "offset", "groups")


def _add_table_output(command: OneLineErrorParser) -> None:
    help_text = "A .csv, .tsv or .parquet file. By default, CSV is written to standard output."
    command.add_argument("-o", "--output", metavar="FILE", help=help_text)


def _add_model_commands(subparsers: Any) -> None:
    _add_command_with_model(subparsers, "info", "model_commands", "Describe a model and its input columns.")
    convert = _add_command_with_model(
        subparsers, "convert", "model_commands", "Write a model in another format."
    )
    convert.add_argument("-o", "--output", required=True, metavar="FILE", help="The model file to write.")
    convert.add_argument(
        "--format",
        choices=("boostcore", "onnx", "lightgbm", "xgboost", "sql", "c"),
        help="Inferred from the extension of --output by default: .boost, .onnx, .txt, .json, .sql or .c.",
    )
    sql = convert.add_argument_group("SQL options")
    sql.add_argument("--dialect", choices=("sqlite", "duckdb", "postgresql", "spark"), help="The SQL engine.")
    sql.add_argument("--table", nargs="+", metavar="NAME", help="The input table, or its schema and name.")
    sql.add_argument("--keep", **COLUMN_LIST_OPTIONS, help="Columns to copy to the result, such as ids.")
    sql.add_argument("--offset", **COLUMN_LIST_OPTIONS, help="The offset column, or one per output.")


def _add_command(subparsers: Any, name: str, module: str, summary: str) -> OneLineErrorParser:
    """Add the subcommand that the function `run_<name>` in `boostcore.cli.<module>` implements."""
    command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    command.set_defaults(module=module)
    return command


def _add_command_with_model(subparsers: Any, name: str, module: str, summary: str) -> OneLineErrorParser:
    command = _add_command(subparsers, name, module, summary)
    command.add_argument(
        "model", metavar="MODEL", help="A boostcore, XGBoost, LightGBM or CatBoost model file."
    )
    return command


def _add_column_arguments(command: OneLineErrorParser, *roles: str) -> Any:
    """Add --target and a flag for each of `roles`, and return their argument group."""
    group = command.add_argument_group("columns")
    group.add_argument(
        "--target", action="append", required=True, metavar="COLUMN", help="The target. May be repeated."
    )
    for role in roles:
        group.add_argument(format_flag(role), metavar="COLUMN", help=ROLE_HELP[role])
    return group


def _add_input_arguments(command: OneLineErrorParser) -> None:
    """Add the input files, and a flag for each field of FileOptions."""
    command.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="Input files, quoted glob patterns such as 'parts/*.parquet', or - for standard input.",
    )
    group = command.add_argument_group("file format")
    group.add_argument("--delimiter", metavar="TEXT", help="The field delimiter (detected by default).")
    group.add_argument(
        "--skip-rows", type=int, metavar="N", help="Number of lines before the header (detected by default)."
    )
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="Whether the first row has the column names (detected by default). If not, they are x0, x1, ...",
    )
    group.add_argument(
        "--encoding", default="utf-8", metavar="NAME", help="Any encoding of Python, such as cp1252 [utf-8]."
    )
    group.add_argument(
        "--worksheet", metavar="NAME", help="The worksheet to read, if a workbook has several."
    )
    group.add_argument(
        "--first-index", type=int, choices=(0, 1), help="The index of the first feature in a LibSVM file."
    )
    group.add_argument(
        "--decimal",
        choices=("point", "comma"),
        help="The decimal mark (detected by default). The other mark, spaces and apostrophes group digits.",
    )
    group.add_argument(
        "--date-format",
        action="append",
        default=[],
        metavar="FORMAT",
        help="A date format, such as %%d/%%m/%%Y (detected by default). May be repeated.",
    )
    group.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="TEXT",
        help="A token that denotes a missing value. May be repeated.",
    )
