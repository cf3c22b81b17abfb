"""`bmjax train experiment=dca` beside mean-field DCA, pseudolikelihood and adabmDCA.

adabmDCA learns for a set time, with its defaults but for 2,000 chains. Its model and ours are
measured alike, on fresh chains. Times are those of learning alone, without starting or compiling.
Pseudolikelihood is minimised by L-BFGS, on the sequences thinned in proportion to their weights.
The shallow rows are means over random subsamples of 300 effective sequences.
"""

import argparse
import csv
import gzip
import json
import os
import subprocess
import sys
import time
from bisect import bisect_left
from pathlib import Path

import jax
import numpy as np
import optax
from scipy import stats

import bmjax
from bmjax import families
from bmjax.architectures import Group
from bmjax.families import alignments, mutants
from bmjax.families.contacts import mean_field_scores
from bmjax.learning import correlations
from bmjax.machine import Machine
from bmjax.machine.known import row_clamp
from bmjax.tables.encoding import encoding_of

FAMILIES = {
    "PF00014": ("PF00014_mgap6.fasta.gz", "PF00014_struct.dat.gz"),
    "PF00595": ("PF00595_mgap6.fasta.gz", "PF00595_struct.dat.gz"),
    "PF13354": ("PF13354_wo_ref_seqs.fasta.gz", "PF13354_struct.dat.gz"),
    "RF00059": ("RF00059.fa.gz", "3d2g_A.pdb.gz"),
    "RF00504": ("RF00504.fa.gz", "3ox0_A.pdb.gz"),
}
SHALLOW_SEQUENCES = 300.0  # effective ones
WILD_TYPE = "DLG4_RAT/313-391"
KEY = jax.random.key(1)


class Family:
    def __init__(self, name: str, data: Path, out: Path) -> None:
        self.name, self.out = name, out / name
        self.path, structure = (data / file for file in FAMILIES[name])
        self.alignment = alignment = families.read(self.path)
        self.weights = families.sequence_weights(alignment)
        self.columns = alignment.symbols.shape[1]
        self.distances = families.read_distances(structure, alignment)
        units = Group("visible", sum(alignment.categories), categories=alignment.categories)
        self.blank = bmjax.architectures.completion(KEY, units, 0, scale=0)
        rows = row_clamp(self.blank.layout, alignment.rows)
        self.data = correlations.Correlations.of(self.blank.layout, rows, self.weights)
        self.out.mkdir(parents=True)

    def print_row(self, method: str, *scores: np.ndarray, fit: str = "", seconds: str = "") -> None:
        """Several matrices of `scores` give their mean precisions."""
        precisions = [
            [families.precision(s, self.distances, cutoff) for cutoff in (8, 5)] for s in scores
        ]
        cells = (f"{precision:.3f} |" for precision in np.mean(precisions, axis=0))
        print(f"| {self.name} | {method} | {fit} | {seconds} |", *cells, flush=True)

    def subsample(self, seed: int) -> alignments.Alignment:
        """The shortest run of shuffled sequences that is worth `SHALLOW_SEQUENCES`."""
        order = np.random.default_rng(seed).permutation(len(self.weights))

        def first(count: int) -> alignments.Alignment:
            return self.alignment.select(order[:count], np.arange(self.columns))

        def effective(count: int) -> float:
            return families.sequence_weights(first(count)).sum()

        return first(bisect_left(range(len(order)), SHALLOW_SEQUENCES, lo=1, key=effective))

    def shallow(self, count: int) -> None:
        parts = [self.subsample(seed) for seed in range(count)]
        self.print_row("bmjax, shallow", *(families.fit(KEY, part).couplings for part in parts))
        mean_field = (mean_field_scores(part, families.sequence_weights(part)) for part in parts)
        self.print_row("mean field, shallow", *mean_field)

    def train_bmjax(self, label: str, *overrides: str) -> Path:
        run = self.out / label.replace(" ", "_")
        keys = [
            "experiment=dca",
            "tracking=none",
            "tracking.figures=false",
            "evaluation.effort=0.1",
        ]
        _run(
            sys.executable,
            "-m",
            "bmjax.experiments",
            "train",
            *keys,
            *overrides,
            f"dataset.train={self.path}",
            f"hydra.run.dir={run}",
        )
        summary = json.loads((run / "summary.json").read_text())
        pairs = np.loadtxt(run / "couplings.csv", delimiter=",", skiprows=1)
        scores = np.full((self.columns,) * 2, -np.inf)
        scores[tuple(pairs[:, :2].astype(int).T - 1)] = pairs[:, 2]
        self.print_row(
            label, scores, fit=f"{summary['fit']:.3f}", seconds=f"{summary['learning_seconds']:.1f}"
        )
        return run / "model.npz"

    def adabmdca(self, program: str, seconds: float) -> float:
        """Train adabmDCA for about `seconds`, print its row, and return its fit."""
        alignment, fasta = self.alignment, self.out / "plain.fasta"
        fasta.write_bytes(
            alignments.as_fasta(alignment.names, alignment.symbols, alignment.alphabet)
        )

        def train(steps: int) -> float:
            began, options = time.perf_counter(), f"--nchains 2000 --no-progress --nepochs {steps}"
            options += " --checkpoint-interval 100000"
            _run(program, "train", "-d", fasta, "-o", self.out / f"adabm{steps}", *options.split())
            return time.perf_counter() - began

        overhead = train(1)
        steps = 1 + int(seconds * 8 / (train(9) - overhead))
        spent = train(steps) - overhead
        machine = bmjax.load(next((self.out / f"adabm{steps}").glob("*params*")))
        fit = float(
            self.data.fit(self.data.of_chains(next(correlations.draw_rounds(KEY, machine))))
        )
        self.print_row(
            "adabmDCA",
            families.coupling_scores(machine, gaps=True),
            fit=f"{fit:.3f}",
            seconds=f"{spent:.1f}",
        )
        return fit

    def pseudolikelihood(self) -> None:
        probs = np.minimum(1, 1.5 * self.weights)
        selected = np.random.default_rng(0).random(len(probs)) < probs
        rows, weights = self.alignment.rows[selected], (self.weights / probs)[selected]
        estimator, l2 = bmjax.estimators.pseudolikelihood(), 1 / (0.1**2 * weights.sum())
        fitted = bmjax.fit(
            KEY,
            self.blank,
            rows,
            weights=weights,
            steps=40,
            estimator=estimator,
            optimizer=optax.lbfgs(),
            l2=l2,
            match_biases=True,
        )
        self.print_row("pseudolikelihood", families.coupling_scores(fitted.machine, gaps=True))

    def max_energy_difference(self, program: str, model: Path) -> float:
        """The most by which adabmDCA's energies of 100 sequences differ from ours."""
        alignment, lines, fasta = self.alignment, self.out / "exported.dat", self.out / "some.fasta"
        names = list(map(str, range(100)))
        fasta.write_bytes(alignments.as_fasta(names, alignment.symbols[:100], alignment.alphabet))
        _run(sys.executable, "-m", "bmjax.experiments", "export", model, "-o", lines)
        _run(program, "energies", "-d", fasta, "-p", lines, "-o", self.out / "energies")
        scored, machine = next((self.out / "energies").glob("*.fasta")), bmjax.load(model)
        peer_energies = np.array([name.split()[-1] for name in families.read(scored).names], float)
        return float(
            abs(peer_energies - bmjax.energy(machine, bmjax.encode(machine, scored))).max()
        )

    def mutations(self, machine: Machine, scan: Path) -> str:
        """Rank correlations of a scan's effects with the model's, and with independent sites'."""
        alignment, size = self.alignment, len(self.alignment.alphabet)
        with gzip.open(scan, "rt") as file:
            measured = {
                line["mutant"]: line["CRIPT"] for line in csv.DictReader(file) if line["CRIPT"]
            }
        row = alignment.names.index(WILD_TYPE)
        log_counts = np.log(self.weights @ alignment.rows + 1 / size).reshape(-1, size)
        wild_type = log_counts[range(self.columns), alignment.symbols[row]]
        located = mutants.locate(list(measured), alignment, row, encoding_of(machine))
        independent_effects = [
            sum(
                log_counts[column, new] - wild_type[column]
                for column, new in mutant.symbols.items()
            )
            for mutant in located
        ]
        model_effects = mutants.effects(machine, alignment, row, located)
        table = np.array([list(measured.values()), model_effects, independent_effects], float)
        table = table[:, ~np.isnan(model_effects)]
        model, independent = stats.spearmanr(table, axis=1)[0][0, 1:]
        return f"Spearman, {table.shape[1]} mutations: {model:.3f}; independent {independent:.3f}"


def _run(*words: object) -> None:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument(
        "--adabmdca", metavar="PROGRAM", help="its command, wherever it is installed"
    )
    parser.add_argument("--seconds", type=float, default=150, help="that adabmDCA learns for")
    parser.add_argument("--subsamples", type=int, default=3, help="of each family")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/families"))
    options, data = parser.parse_args(), Path(os.environ.get("BMJAX_DATA", "")) / "families"
    print("| Family | Method | Fit | Seconds | Precision, 8 Å | 5 Å |\n" + "|---" * 6 + "|")
    for name in options.families:
        family = Family(name, data, options.out)
        model = family.train_bmjax("bmjax")
        if name == "PF00595":
            print(family.mutations(bmjax.load(model), data / "DLG4_RAT_Ranganathan2012.csv.gz"))
        family.print_row("mean field", mean_field_scores(family.alignment, family.weights))
        family.pseudolikelihood()
        if options.subsamples:
            family.shallow(options.subsamples)
        if options.adabmdca:
            print(f"energies differ by {family.max_energy_difference(options.adabmdca, model):.1e}")
            target = min(family.adabmdca(options.adabmdca, options.seconds) + 0.02, 0.99)
            family.train_bmjax("bmjax to that fit", f"learning.target_fit={target}")


if __name__ == "__main__":
    main()
