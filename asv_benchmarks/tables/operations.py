"""Time of the operations besides a fit on a dense array, relative to a peer."""

from contextlib import chdir
from tempfile import TemporaryDirectory

from benchmarks.operations import OPERATIONS, is_available, measure_operation

from .common import print_header, print_row


def add_arguments(parser):
    parser.add_argument(
        "--operations", nargs="+", choices=OPERATIONS, default=list(OPERATIONS), metavar="NAME"
    )


def print_table(options):
    print_header(["operation", "peer"], ["ms", "ratio"])
    for name in filter(is_available, options.operations):
        with TemporaryDirectory() as directory, chdir(directory):
            seconds, peer_seconds = measure_operation(OPERATIONS[name].bind(options.seed))
        print_row(name, OPERATIONS[name].peer, 1e3 * seconds, peer_seconds / seconds)
