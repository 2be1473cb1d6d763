"""Two islands on two cores, beside one search for as long. Run it on an idle machine.

Usage: python examples/benchmarks/islands.py [--data DIR --cases I.9.18 ...] [--seconds 20]

It counts the candidates on a noisy table, with the start of the worker processes in the time. With
the scoreboard's DIR it also tries the named Feynman formulas, such as those that it has missed.
"""

import argparse
from pathlib import Path

from _parts import feynman
from joblib import Parallel, delayed, parallel_config
from sklearn.datasets import make_friedman1

from skgp import SymbolicRegressor

TWO = {"n_islands": 2, "n_jobs": 2}


def candidates(seconds, **settings):
    model = SymbolicRegressor(generations=None, max_time=seconds, random_state=0, **settings)
    return model.fit(*make_friedman1(1_000, noise=1.0, random_state=0)).n_evaluations_


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cases", nargs="+", default=[])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    args = parser.parse_args()
    seconds = 0.5 if args.quick else args.seconds
    SymbolicRegressor(generations=10).fit(*make_friedman1(1_000))  # Compiling is not timed.
    with parallel_config("loky", inner_max_num_threads=1):
        one, cold, warm = (candidates(seconds, **settings) for settings in ({}, TWO, TWO))
        print(f"Candidates: {cold / one:.2f}× with new workers, {warm / one:.2f}× with those again")
        cases = [feynman(args.data)[name] for name in args.cases]
        alone = Parallel(2)(delayed(case)(0, max_time=seconds) for case in cases)
        for name, case, single in zip(args.cases, cases, alone, strict=True):
            both = case(0, max_time=seconds, **TWO)
            print(f"{name}: found by one, {single['passes']}; by two, {both['passes']}", flush=True)


if __name__ == "__main__":
    main()
