"""Our samplers under Optuna's own tests, and the searches against chance."""

from functools import partial
from pathlib import Path
from runpy import run_path

import numpy as np
import optuna
import pytest
from optuna.testing import pytest_samplers as suite

from fraudops.tuning.gaussian_process import GaussianProcessSampler
from fraudops.tuning.particle_swarm import ParticleSwarmSampler
from fraudops.tuning.pelican import PelicanSampler

BENCHMARK = run_path(Path(__file__).parents[1] / "benchmarks/optimisers.py")


class TestOptunasSuite(
    suite.BasicSamplerTestCase, suite.RelativeSamplerTestCase, suite.SingleOnlySamplerTestCase
):
    @pytest.fixture(params=[GaussianProcessSampler, ParticleSwarmSampler, PelicanSampler])
    def sampler(self, request):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        return partial(request.param, 0, 1)  # the suite wants a proposal after one trial


@pytest.mark.parametrize("function", ["sphere", "ackley"])
def test_the_swarms_beat_random_search(function):
    def median(sampler):
        return np.median(
            [BENCHMARK["least"](BENCHMARK[function], sampler, k, 80) for k in range(5)]
        )

    assert max(median("particle_swarm"), median("pelican")) < median("random")


def test_garra_rufa_finds_planted_columns():
    found, noise = np.mean([BENCHMARK["planted"](seed, rows=1500) for seed in range(3)], axis=0)
    assert found > 4.5  # of 5
    assert noise < 7  # of 25, where chance would keep half
