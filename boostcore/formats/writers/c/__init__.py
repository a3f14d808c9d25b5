"""Writer for one C99 source file, which needs only the standard library."""

from functools import partial
from importlib.resources import files

from boostcore.data.column import Column
from boostcore.formats.writers.c.source import SourceBuilder, format_array, format_number, format_string
from boostcore.formats.writers.c.trees import N_LANES, add_raw_scores
from boostcore.formats.writers.expansion.columns import (
    check_column_kind,
    check_plain_values,
    expand_category_code,
)
from boostcore.formats.writers.expansion.expression import Expression, create_input
from boostcore.formats.writers.expansion.features import expand_features
from boostcore.formats.writers.expansion.outputs import add_offsets, expand_predictions
from boostcore.model.class_labels import get_decision_threshold
from boostcore.model.model import Model

HEADER = """\
/* A model exported by boostcore. Compile as C99 or later, and link with libm.
 *
 * int boostcore_predict(const double *numbers, const char *const *strings, double *outputs);
 *
 * numbers: the columns in boostcore_number_names, then BOOSTCORE_N_OFFSETS offsets. NaN is a missing value.
 *          Datetimes are seconds since 1970 in UTC, and durations are seconds.
 * strings: the labels of the columns in boostcore_string_names, in UTF-8. NULL is a missing value.
 * outputs: BOOSTCORE_N_OUTPUTS values: the result of predict_proba for a classifier, else that of predict.
 *
 * Returns 0, or 1 without writing `outputs` if an offset is not finite or a numeric label cannot be parsed.
 * The function allocates no memory and is thread-safe. */"""
SIGNATURE = "int boostcore_predict(const double *numbers, const char *const *strings, double *outputs)"


def to_bytes(model: Model) -> bytes:
    """Return the source file."""
    number_columns = [column for column in model.schema.columns if column.labels is None]
    string_columns = [column for column in model.schema.columns if column.labels is not None]
    n_offsets = model.forest.n_outputs * model.needs_offset
    source = SourceBuilder()
    source.statements += ["int status = 0;", "(void)numbers;", "(void)strings;"]
    inputs = {
        column: _expand_column(source, column, index)
        for columns in (number_columns, string_columns)
        for index, column in enumerate(columns)
    }
    columns = [inputs[column] for column in model.schema.columns]
    add_raw_scores(source, model.forest, columns + expand_features(model, columns, "c"))
    n_outputs = _add_outputs(source, model, range(len(number_columns), len(number_columns) + n_offsets))

    macros = {
        "N_NUMBERS": str(len(number_columns)),
        "N_OFFSETS": str(n_offsets),
        "N_STRINGS": str(len(string_columns)),
        "N_OUTPUTS": str(n_outputs),
        "N_LANES": str(N_LANES),
    }
    if model.task in ("binary", "multilabel"):
        macros["THRESHOLD"] = format_number(get_decision_threshold(model))
    names = {
        "number": [column.name for column in number_columns],
        "string": [column.name for column in string_columns],
        "class": [] if model.classes is None else list(map(str, model.classes)),
    }
    sections = [
        HEADER,
        "\n".join(f"#define BOOSTCORE_{name} {value}" for name, value in macros.items()),
        files(__name__).joinpath("runtime.h").read_text("ascii").rstrip(),
        *(
            format_array(f"const char *const boostcore_{role}_names", [*map(format_string, texts), "NULL"])
            for role, texts in names.items()
        ),
        *source.arrays,
        "\n    ".join([f"{SIGNATURE} {{", *source.statements]) + "\n}\n",
    ]
    return "\n\n".join(sections).encode("ascii")


def _add_outputs(source: SourceBuilder, model: Model, offset_indices: range) -> int:
    """Add the statements from `scores` to the end of the function, and return the number of outputs."""
    source.statements += [f"if (!isfinite(numbers[{index}])) status = 1;" for index in offset_indices]
    source.statements += ["if (status) return status;", "(void)scores;"]
    scores = [create_input(partial("scores[{}]".format, index)) for index in range(model.forest.n_outputs)]
    if offset_indices:
        offsets = [create_input(partial("numbers[{}]".format, index)) for index in offset_indices]
        scores = add_offsets(model, scores, offsets)
    outputs = source.add_expressions(expand_predictions(model, scores))
    source.statements += [f"outputs[{index}] = {output};" for index, output in enumerate(outputs)]
    source.statements.append("return 0;")
    return len(outputs)


def _expand_column(source: SourceBuilder, column: Column, index: int) -> Expression:
    """Return the converted value of a column, which is at `index` of `numbers` or of `strings`."""
    check_column_kind(column, "c")

    def read_value(code: str) -> str:
        check_plain_values(column, "c")  # called only if the model reads the column
        return code

    def find_string(labels: list[str]) -> str:
        codes = sorted(range(len(labels)), key=labels.__getitem__)  # code points sort as their UTF-8 does
        table = source.add_array("Label", (f"{{{format_string(labels[code])}, {code}}}" for code in codes))
        return read_value(f"find_label({table}, {len(labels)}, strings[{index}])")

    if column.labels is None:
        return create_input(partial(read_value, f"numbers[{index}]"))
    number = create_input(partial(read_value, f"parse_label(strings[{index}], &status)"))
    return expand_category_code(column, number, lambda labels: create_input(partial(find_string, labels)))
