"""Score a large batch on Dask workers. A program pickles, and compiles for each worker's CPU."""

from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster

import torchsmelt


def score(rows, program):
    return program(rows)


def main():
    # Dask supplies the parallelism, so each call keeps to one thread.
    program = torchsmelt.compile(Path(__file__).with_name("mlp.mlir"), threads=1)
    rows = np.random.default_rng(0).standard_normal((400_000, 4), np.float32)

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        # Each worker unpickles the program once, and its threads call it at the same time.
        shared = client.scatter(program, broadcast=True)
        parts = client.map(score, client.scatter(np.array_split(rows, 16)), program=shared)
        scores = np.concatenate(client.gather(parts))

    np.testing.assert_allclose(scores, program(rows), rtol=1e-5)
    print(f"scored {len(scores)} rows")


if __name__ == "__main__":
    main()
