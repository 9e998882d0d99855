"""Runs every contender in turn on the same data, checks that their rows agree, and prints the figures."""

import argparse
import compileall
import shutil
import tempfile
from pathlib import Path

import reble_engine
from tests.benchmarks import diffs, growth, headline, spark
from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.contenders.contender import RUNS
from tests.benchmarks.figures import Figures

HEADLINE = {
    "tpch": headline.build_tpch,
    "tiny": headline.build_tiny,
    "diff": headline.diff_fact,
    "help": headline.show_help,
}
GROWTH = {
    "more-models": growth.more_models,
    "more-rows": growth.more_rows,
    "more-files": growth.more_files,
    "more-snapshots": growth.more_snapshots,
    "more-tables": growth.more_tables,
}
OTHERS = {"full-diff": diffs.full_diff, "wide-diff": diffs.wide_diff, "spark-tpch": spark.build_tpch}
WORKLOADS = HEADLINE | GROWTH | OTHERS


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    option = parser.add_argument
    option("--workloads", nargs="+", choices=WORKLOADS, default=list(HEADLINE), help="default: %(default)s")
    option("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="default: all")
    option("--repeat", type=int, default=3, help="runs of each contender (default: %(default)s)")
    option("--scale", type=float, default=1, help="TPC-H's scale factor (default: %(default)s)")
    option("--models", type=int, default=200, help="how many tiny models (default: %(default)s)")
    work = Path(tempfile.gettempdir()) / "reble-benchmarks"
    option("--work", type=Path, default=work, help="keeps the data and the venvs (default: %(default)s)")
    return parser.parse_args()


def main():
    given = parse_arguments()
    # pip compiles what it installs, but not a checkout.
    compileall.compile_dir(Path(reble_engine.__file__).parent, quiet=1)
    figures = Figures()
    bench = headline.Bench(
        given.work.resolve(), given.contenders, given.repeat, given.scale, given.models, figures
    )
    try:
        for name in given.workloads:
            WORKLOADS[name](bench)
    finally:
        print(*figures.lines(), sep="\n")
    shutil.rmtree(bench.work / RUNS, ignore_errors=True)


if __name__ == "__main__":
    main()
