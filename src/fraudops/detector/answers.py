"""The columns that `score` gives."""

import numpy as np
import pandas as pd

from fraudops.decisions.policy import Scored
from fraudops.decisions.terms import Terms
from fraudops.detector.detector import Manifest
from fraudops.ledger import decided


def table(
    manifest: Manifest,
    typed: pd.DataFrame,
    scored: Scored,
    terms: Terms,
    decisions: np.ndarray,
    reasons: np.ndarray,
    fired: list[str],
) -> pd.DataFrame:
    """One row for each of the typed table's.

    Args:
        manifest: The detector's.
        typed: The rows, as they were scored.
        scored: Their probabilities, amounts and weights.
        terms: The prices and the rules that they were decided by.
        decisions: Of the type `decided.DECIDED`.
        reasons: Each row's, or "".
        fired: For each row, the names of the rules that fired.
    """
    saving = terms.prices.savings(decisions["decision"], scored.probability, scored.amount)
    return typed.loc[:, typed.columns == manifest.spec.roles.id].assign(
        fraud_probability=scored.probability,
        decision=pd.array(decided.DECISIONS, "str").take(decisions["decision"]),
        model_version=manifest.version,
        reasons=pd.array(reasons, "str"),
        cause=causes(decisions, terms),
        rules=pd.array(fired, "str"),
        policy_version=terms.version,
        expected_saving=saving * scored.weight + 0.0,  # which turns -0.0 into 0.0
    )


def causes(decisions: np.ndarray, terms: Terms) -> pd.api.extensions.ExtensionArray:
    """Each decision's cause in words, such as "model" or "rule:stolen"."""
    # Each pair of rule and cause is packed into one integer, so that it is worded only once.
    packed = decisions["rule"].astype(np.int64) * 256 + decisions["cause"]
    codes, distinct = pd.factorize(packed)
    names = [rule.name for rule in terms.rules]
    pairs = (divmod(pair, 256) for pair in distinct.tolist())
    words = [decided.cause_in_words(cause, rule, names) for rule, cause in pairs]
    return pd.array(words, "str").take(codes)
