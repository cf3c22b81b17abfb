"""Print and plot bmjax beside dwave-samplers, THRML and OpenJij: update rates, and cuts in time.

The Gset graphs are read from maxcut/ in the folder that BMJAX_DATA names.
"""

import argparse
import re
from pathlib import Path

from . import cuts, rates
from .cases import BEST_CUTS, gset_file


def main() -> None:
    missing = [name for name in BEST_CUTS if not gset_file(name).exists()]
    parser = argparse.ArgumentParser(description=__doc__)
    cases = [case for case in rates.CASES if re.split("[-/]", case)[0] not in missing]
    parser.add_argument("--cases", nargs="*", default=cases, help="for the rates")
    parser.add_argument("--graphs", nargs="*", default=[g for g in BEST_CUTS if g not in missing])
    parser.add_argument("--peers", nargs="*", choices=list(rates.PEERS), default=list(rates.PEERS))
    parser.add_argument("--seconds", nargs="+", type=float, default=[0.1, 1, 10])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks"))
    options = parser.parse_args()
    if missing:
        print(f"left out, as BMJAX_DATA has no maxcut/NAME.txt for them: {', '.join(missing)}\n")
    options.out.mkdir(parents=True, exist_ok=True)
    if options.cases:
        rates.compare(options.cases, options.peers, options.out)
    if options.graphs:
        cuts.compare(options.graphs, options.peers, options.seconds, options.seeds, options.out)
    print(f"\nthe plots are in {options.out}")


if __name__ == "__main__":
    main()
