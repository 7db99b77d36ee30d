import shutil

import hypothesis
import pandas as pd
import pytest
from support import make

import fraudops
from fraudops.config import environment

environment.prepare()
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# A worker takes a file at a time. These go first, so that none is left running alone at the end.
LONGEST = (
    "spark",
    "docs",
    "infra",
    "graph",
    "team",
    "faults",
    "retraining",
    "papers",
    "serving",
    "models",
    "tracking",
)


def pytest_collection_modifyitems(items):
    turn = {f"test_{name}.py": number for number, name in enumerate(LONGEST)}
    items.sort(key=lambda item: turn.get(item.path.name, len(turn)))


@pytest.fixture(scope="session")
def simulated():
    """Transactions to train on, and the three weeks after them."""
    table = fraudops.simulate(16_000, days=110, seed=3, fraud_rate=0.05)
    cut = table["time"].max() - pd.Timedelta("21D")
    return table[table["time"] <= cut], table[table["time"] > cut]


@pytest.fixture(scope="session")
def past(simulated):
    return simulated[0]


@pytest.fixture(scope="session")
def future(simulated):
    return simulated[1]


@pytest.fixture(scope="session")
def decayed(future):
    """The same weeks, in which dear restaurant meals have become fraud."""
    struck = (future["category"] == "restaurant") & (future["amount"] > 20)
    return future.assign(is_fraud=future["is_fraud"] | struck)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, past):
    """A workspace after one run. Tests that would change it take `copied`."""
    workspace = make(tmp_path_factory.mktemp("trained") / "w", past, ["gbdt", "ann"])
    workspace.run()
    return workspace


@pytest.fixture
def copied(trained, tmp_path):
    shutil.copytree(trained.layout.root, tmp_path / "copy", symlinks=True)
    return fraudops.Workspace(tmp_path / "copy")
