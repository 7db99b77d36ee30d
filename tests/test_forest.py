"""One row walks down the trees, and many go through them side by side. Both give LightGBM's sum."""

import lightgbm
import numpy as np
import pytest

from fraudops.models.base import Job
from fraudops.models.gbdt import Gbdt


@pytest.mark.parametrize("leaves", [2, 7, 40])
def test_a_rows_margin_is_the_same_to_the_bit_alone_and_among_others(leaves):
    luck = np.random.default_rng(leaves)
    x = luck.normal(size=(700, 9)).round(1).astype(np.float32)
    y = (x[:, 1] * x[:, 5] + luck.normal(size=len(x)) > 1).astype(int)
    params = {"trees": 21, "num_leaves": leaves, "min_data_in_leaf": 2}
    model = Gbdt.fit(x, y, np.ones(len(y)), params, Job())
    together = model.margin(x)
    assert together.tolist() == [model.margin(row[None]).item() for row in x]
    own = lightgbm.Booster(model_str=model.text).predict(x, raw_score=True)
    np.testing.assert_allclose(together, own, atol=1e-12)
