import numpy as np

from scellis.engine.budgets import BUDGETS, budget_for


def test_time_grows_with_the_tensors_up_to_the_highest_tier():
    def seconds(mib):
        return budget_for("unverified", ["text", np.empty(int(mib * 2**20), np.uint8)]).seconds

    assert seconds(0.9) == BUDGETS["unverified"].seconds
    assert seconds(2) == 3 * seconds(0)
    assert seconds(100) == BUDGETS["official"].seconds
