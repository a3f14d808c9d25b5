"""Measure one table of docs/benchmarks.md, and print it as Markdown."""

import argparse
import warnings

from tables import defaults, large_data, methods, operations, scaling, shap_values, spark, speed, traffic

TABLES = {
    "speed": speed,
    "defaults": defaults,
    "methods": methods,
    "operations": operations,
    "shap": shap_values,
    "scaling": scaling,
    "large-data": large_data,
    "spark": spark,
    "traffic": traffic,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(dest="table", required=True)
    for name, module in TABLES.items():
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.add_argument("--seed", type=int, default=0, help="selects the synthetic data and splits")
        module.add_arguments(subparser)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    TABLES[options.table].print_table(options)


if __name__ == "__main__":
    main()
