"""Ranges, survival and several labels on public data. The benchmark has them at full size."""

import numpy as np
import pytest

from tests.support import datasets
from tests.support.prediction_quality import NOISES, ranges, several_labels, survival


@pytest.mark.parametrize(("load", "every"), [(datasets.california, 1), (datasets.flights, 12)])
def test_conformal_ranges_cover_what_they_say_at_xgboosts_loss(real_data, load, every):
    data = load(real_data)
    splits = [ranges(data.where(slice(None, None, every)), seed, 25) for seed in range(5)]
    ours, theirs = (np.mean([own[side] for own in splits], 0) for side in ("conformal", "XGBoost"))
    assert ours[:2] == pytest.approx([0.8, 0.9], abs=0.015)
    assert (ours[2:] <= 1.02 * theirs[2:]).all()


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("load", [datasets.disks, datasets.patients])
def test_survival_is_within_two_percent_of_xgboost(load, noise):
    ours, theirs = survival(load(), 0, 60, noise)
    assert ours <= 1.02 * theirs


def test_the_genres_of_films_are_within_two_percent_of_xgboost():
    ours, theirs = several_labels(datasets.films(), 0, 25)
    assert ours <= 1.02 * theirs
