"""Unit updates per second on fully connected spin glasses, beside dwave-samplers.

Both sides make Gibbs updates in sequence on one geometric schedule, from T = 2 to 0.3 in spin
units, and should reach the same mean energy. bmjax is timed over a whole warm call of `anneal`,
and dwave-samplers by its own `sampling_ns`.
"""

import argparse
import time
from importlib.util import find_spec

import jax
import numpy as np

import bmjax

PEER_UPDATES = 3_000_000  # it runs its chains one by one, so a few give its rate


def spin_glass(units: int) -> np.ndarray:
    upper = np.triu(np.random.default_rng(0).normal(size=(units, units)), 1) / np.sqrt(units)
    return upper + upper.T


def ours(
    couplings: np.ndarray, temperatures: np.ndarray, chains: int, order: str
) -> tuple[float, np.ndarray, float]:
    """Seconds per update, the final energies, and the seconds spent compiling."""
    machine, seconds = bmjax.from_ising(couplings, np.zeros(len(couplings))), []
    for seed in range(4):
        key = jax.block_until_ready(jax.random.key(seed))
        began = time.perf_counter()
        result = bmjax.anneal(key, machine, temperatures, chains=chains, order=order)
        energies = np.asarray(result.energies)
        seconds.append(time.perf_counter() - began)
    warm = float(np.median(seconds[1:]))
    return warm / (chains * len(temperatures) * len(couplings)), energies, seconds[0] - warm


def peer(couplings: np.ndarray, temperatures: np.ndarray) -> tuple[float, np.ndarray]:
    """Seconds per update, and the final energies."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    per_chain = len(temperatures) * len(couplings)
    samples = SimulatedAnnealingSampler().sample(
        dimod.BQM(np.zeros(len(couplings)), -np.triu(couplings), 0, "SPIN"),
        num_reads=PEER_UPDATES // per_chain,
        beta_schedule_type="custom",
        beta_schedule=1 / temperatures,
        proposal_acceptance_criteria="Gibbs",
        seed=0,
    )
    seconds = samples.info["timing"]["sampling_ns"] / 1e9
    return seconds / (len(samples) * per_chain), samples.record.energy


def per_unit(energies: np.ndarray, units: int) -> str:
    return f"{energies.mean() / units:.4f} ± {energies.std() / units / np.sqrt(len(energies)):.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, nargs="+", default=[32, 128, 512, 2048])
    parser.add_argument("--chains", type=int, default=256)
    parser.add_argument("--order", default="sequential")
    options = parser.parse_args()
    if not find_spec("dwave"):
        parser.error("dwave-samplers is missing: install the bench extra")
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, {options.chains} chains\n")
    print("| Units | bmjax, ns | Peer, ns | Ratio | Compiling, s | Energy per unit | Peer's |")
    print("|---" * 7 + "|")
    for units in options.units:
        couplings = spin_glass(units)
        temperatures = bmjax.schedules.geometric(2, 0.3, max(20, 40_000 // units))
        seconds, energies, compiling = ours(couplings, temperatures, options.chains, options.order)
        peer_seconds, peer_energies = peer(couplings, temperatures)
        print(
            f"| {units} | {seconds * 1e9:.3g} | {peer_seconds * 1e9:.0f}"
            f" | {peer_seconds / seconds:.3g} | {compiling:.1f}"
            f" | {per_unit(energies, units)} | {per_unit(peer_energies, units)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
