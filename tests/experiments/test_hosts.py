import json
import os
import socket
import subprocess

import numpy as np

import bmjax

import runs
from runs import BMJAX, QUIET, SMALL


def on_two_hosts(folder, *arguments):
    """Each process has its own working folder. Gives what each printed."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    shared = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    shared |= {"JAX_NUM_CPU_DEVICES": "1", "JAX_PLATFORMS": "cpu"}
    processes = []
    for number in range(2):
        (folder / str(number)).mkdir()
        processes.append(
            subprocess.Popen(
                [*BMJAX, *map(str, arguments)],
                cwd=folder / str(number),
                env=os.environ | shared | {"BMJAX_PROCESS": f"{number}/2"},
                stdout=subprocess.PIPE,
                text=True,
            )
        )
    try:
        printed = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    return printed


def test_two_processes_learn_what_one_does_and_the_first_writes_it(tmp_path, command):
    arguments = ["train", *SMALL, *QUIET, "learning.steps=10", "replicas=3", "hydra.run.dir=run"]
    assert not on_two_hosts(tmp_path, *arguments)[1]
    assert list((tmp_path / "1").iterdir()) == []
    assert command(*arguments).status == 0
    assert runs.metrics(tmp_path / "0/run")[-1]["step"] == 10
    for replica in ("000", "002"):
        models = (tmp_path / run / "replicas" / replica / "model.npz" for run in ("run", "0/run"))
        np.testing.assert_allclose(*(bmjax.to_dense(bmjax.load(m))[0] for m in models), atol=1e-3)


def test_two_processes_solve_by_the_clock_and_one_repeats_it(tmp_path, command):
    ring = tmp_path / "ring.txt"
    ring.write_text("42 41\n" + "".join(f"{k + 1} {(k + 1) % 41 + 1} 0.1\n" for k in range(41)))
    first, second = on_two_hosts(tmp_path, "solve", ring, "--seconds", 1, "--json")
    found = json.loads(first)
    assert (found["objective"], len(found["assignment"]), second) == (4.0, 42, "")
    again = command("solve", ring, "--cycles", found["cycles"], "--chains", found["chains"])
    assert f"cut: 4.0\nassignment: {' '.join(map(str, found['assignment']))}\n" in again.out
    assert "as a max-cut graph" in again.err
    command("solve", ring, "--format", "spin").assert_refused("line 1: expected two nodes")
