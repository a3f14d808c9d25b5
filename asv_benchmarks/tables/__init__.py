"""One module for each table of docs/benchmarks.md, with `add_arguments` and `print_table`."""
