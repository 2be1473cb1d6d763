"""Score a commit: laws, Feynman, SRSD, other formulas, real studies, noise, tables, classes.

Usage: python examples/benchmarks/scoreboard.py --data DIR [--parts laws noise] [--n-jobs 2]

docs/performance.md has the layout of DIR and the rule of each part. SymPy runs the text of the
formulas as code, so give only files that you trust. Every fit has one thread.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _parts import PARTS, noise_case
from _srbench import srbench_figures
from joblib import Parallel, delayed, parallel_config
from sklearn.datasets import make_friedman1

from skgp import SymbolicRegressor


def run(part, name, case, seed, settings):
    with warnings.catch_warnings(action="ignore"):
        row = case(seed, **settings)
    return {"part": part, "case": name, "seed": seed} | row


def report(rows, prints_all):
    n_seeds = rows["seed"].nunique()
    for row in rows[prints_all | ~rows["passes"]].to_dict("records"):
        law = f"   [{row['law']}]" if "law" in row else ""
        ratio = f" {row['ratio']:.3f}" if "ratio" in row else ""
        mark = "ok  " if row["passes"] else "MISS"
        print(f"  {mark} {row['case']}{ratio} ({row['verdict']}): {row['formula']:.160}{law}")
    line = f"{rows['passes'].sum() / n_seeds:g} of {len(rows) // n_seeds} pass"
    if "very form" in rows:
        line += f", {rows['very form'].sum() / n_seeds:g} the very form"
    if "ratio" in rows:
        line += f", ratio {np.exp(np.log(rows['ratio']).mean()):.3f}"
    if (is_sure := rows["verdict"].isin(["law", "exact"])).any():
        line += f", {(is_sure & rows['passes']).sum()} of {is_sure.sum()} laws are right"
        line += f' and {(is_sure & ~rows["passes"]).sum()} misses are called "law" or "exact"'
    times = f"median {rows['seconds'].median():.2f} s, {rows['seconds'].sum():.1f} s in all"
    times += f", {rows['with verdict'].sum():.1f} s with the verdicts"
    print(f"{rows['part'].iloc[0]}: {line}; {times}", flush=True)
    if "rank" in rows:
        print(f"  {srbench_figures(rows)}", flush=True)
    for source, passes in rows.groupby("source")["passes"] if "source" in rows else ():
        print(f"  {source}: {passes.sum() / n_seeds:g} of {len(passes) // n_seeds}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--cases", nargs="+", help="only these, by name")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--n-jobs", type=int, default=1, help="fits to run at once")
    parser.add_argument(
        "--no-known-curves",
        action="store_false",
        dest="known_curves",
        help="fit with known_curves=False, since a benchmark's laws may be among them",
    )
    parser.add_argument("--formulas", action="store_true", help="print all, not only the misses")
    parser.add_argument("--output", type=Path, help="a CSV file for every fit's result")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    args = parser.parse_args()
    if args.quick:
        parts = {"noise": {"10 × 3": partial(noise_case, (10, 3), 0)}}
    elif args.data is None:
        parser.error("--data is required")
    else:
        parts = {part: PARTS[part](args.data) for part in args.parts}

    # Compile once, before the workers start.
    SymbolicRegressor(generations=10).fit(*make_friedman1(100))
    results = []
    with parallel_config("loky", inner_max_num_threads=1):
        for part, cases in parts.items():
            rows = Parallel(args.n_jobs, batch_size=1)(
                delayed(run)(part, name, case, seed, {"known_curves": args.known_curves})
                for name, case in cases.items()
                for seed in args.seeds
                if name in (args.cases or cases)
            )
            if rows:
                results.append(pd.DataFrame(rows))
                report(results[-1], args.formulas)
            if args.output:
                pd.concat(results).to_csv(args.output, index=False)


if __name__ == "__main__":
    main()
