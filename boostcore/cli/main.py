"""Entry point: runs one command, and reports an error as one line on standard error."""

import atexit
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from boostcore.cli.arguments import create_parser
from boostcore.runtime.optional_imports import import_optional

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_INTERRUPTED = 130  # 128 + SIGINT, the shell's convention
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE
GC_THRESHOLD = 200_000  # allocations; with the default, collections take a fifth of the time of the imports


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, which defaults to `sys.argv[1:]`, and return the exit status."""
    if argv is None:
        _configure_process()
    arguments = create_parser().parse_args(argv)
    try:
        if "files" in arguments or arguments.module == "inspect_commands":
            import_optional("pyarrow", "cli")
        # Imported after parsing, so that --help does not load the estimators.
        module = importlib.import_module(f"boostcore.cli.{arguments.module}")
        run_command = getattr(module, "run_" + arguments.command.replace("-", "_"))
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            run_command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # As in `boostcore ... | head`. Without the redirection, the flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except (ValueError, TypeError, OSError, ModuleNotFoundError, MemoryError) as error:
        print(f"boostcore {arguments.command}: error: {_format_error(error)}", file=sys.stderr)
        return EXIT_FAILURE
    return EXIT_SUCCESS


def _configure_process() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # so that the interpreter does not traverse every module before it exits
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a character of a name or label
        sys.stdout.reconfigure(errors="backslashreplace")


def _print_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return " ".join(str(error).splitlines()) or type(error).__name__
