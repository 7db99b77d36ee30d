"""The samplers against random search, and Garra Rufa on planted features.

python benchmarks/optimisers.py [--seeds 10] [--trials 200]
"""

import argparse

import numpy as np
import optuna

from fraudops.tuning import garra_rufa
from fraudops.tuning.samplers import SAMPLERS

DIMENSIONS = 5


def sphere(x):
    return x @ x


def rosenbrock(x):
    return (100 * (x[1:] + 1 - (x[:-1] + 1) ** 2) ** 2 + x[:-1] ** 2).sum()


def rastrigin(x):
    return (x * x + 10 - 10 * np.cos(2 * np.pi * x)).sum()


def ackley(x):
    bowl = -20 * np.exp(-0.2 * np.sqrt(np.mean(x * x)))
    return bowl - np.exp(np.mean(np.cos(2 * np.pi * x))) + 20 + np.e


FUNCTIONS = {sphere: 5.12, rosenbrock: 2.048, rastrigin: 5.12, ackley: 32.768}  # and their bounds


def least(function, sampler, seed, trials):
    """Each seed moves the minimum, of 0, since the pelicans are drawn to the middle of a range."""
    bound = FUNCTIONS[function]
    shift = np.random.default_rng([seed, 1]).uniform(-bound / 2, bound / 2, DIMENSIONS)

    def objective(trial):
        x = [trial.suggest_float(f"x{k}", -bound, bound) for k in range(DIMENSIONS)]
        return function(x - shift)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=SAMPLERS[sampler](seed, trials))
    study.optimize(objective, n_trials=trials)
    return study.best_value


def planted(seed, rows=3000, columns=30, informative=5):
    """How many of the informative columns are kept, and how many of the others."""
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < 0.15).astype(np.int8)
    x = rng.normal(size=(rows, columns)).astype(np.float32)
    telling = rng.choice(columns, informative, replace=False)
    x[:, telling] += 1.1 * y[:, None]
    found = np.isin(garra_rufa.select(x, y, seed), telling)
    return found.sum(), (~found).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    seeds = range(options.seeds)
    for function in FUNCTIONS:
        random = np.array([least(function, "random", seed, options.trials) for seed in seeds])
        print(f"{function.__name__}: random {np.median(random):.3g}", end="")
        for name in ("particle_swarm", "pelican"):
            ours = np.array([least(function, name, seed, options.trials) for seed in seeds])
            print(f"; {name} {np.median(ours):.3g}, better in {(ours < random).sum()}", end="")
        print(f" of {len(seeds)}", flush=True)
    found, noise = np.mean([planted(seed) for seed in seeds], axis=0)
    print(f"Garra Rufa keeps {found:.1f} of 5 planted columns, and {noise:.1f} of 25 others")


if __name__ == "__main__":
    main()
