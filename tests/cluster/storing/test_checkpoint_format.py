"""Reading a checkpoint: one saved by an earlier release, and any damage to it."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkboost.cluster.storing.checkpoints import FitIdentity, _Damaged, dumps, restore
from sparkboost.core.config import Config
from sparkboost.core.errors import InputError
from sparkboost.core.losses.metric_names import metric_named
from sparkboost.core.losses.objectives import SquaredError
from sparkboost.core.model.formats import native
from sparkboost.core.model.formats.checksums import with_checksum
from sparkboost.core.training.progress import FitState
from tests.support.damage import flipped_bits

SAMPLES = Path(__file__).parents[2] / "samples"
SAVED = (SAMPLES / "checkpoint-v1.json").read_bytes()
SECOND = (SAMPLES / "checkpoint-v2.json").read_bytes()
DOCUMENT = json.loads(SAVED)
MODEL = native.loads(DOCUMENT["model"])
FRESH, IDENTITY = FitState(replace(MODEL, trees=())), FitIdentity(DOCUMENT["identity"], {})
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=5,
)


def config(**changes):
    return Config(SquaredError(), metrics=(metric_named("rmse", "identity", {}, False),), **changes)


def restored(text, **changes):
    return restore(text, "sample", IDENTITY, FRESH, config(**changes))


@pytest.mark.parametrize("text", [SAVED, SECOND], ids=["1", "2"])
def test_each_version_gives_its_rounds_and_the_best_of_them(text):
    state = restored(text, early_stopping_rounds=5)
    assert [scores["validation-rmse"] for scores in state.history] == [3.0, 1.0, 2.0]
    assert state.best == 1
    assert native.dumps(state.ensemble()) == native.dumps(MODEL)


def test_any_changed_bit_is_damage():
    for changed in flipped_bits(SECOND):
        with pytest.raises(_Damaged):
            restored(changed)


def test_scores_that_are_not_finite_come_back():
    state = restored(SAVED)
    state.history[0] = {"train-auc": float("nan"), "train-mape": float("inf")}
    assert str(restored(dumps(state, IDENTITY)).history) == str(state.history)


def test_a_fit_of_fewer_rounds_takes_only_those():
    assert len(restored(SAVED, max_iter=2).trees) == 2


def test_a_newer_version_asks_for_an_upgrade():
    with pytest.raises(InputError, match="Upgrade sparkboost"):
        restored(json.dumps(with_checksum(json.loads(SECOND) | {"version": 3})).encode())


def test_every_truncation_is_noticed():
    for length in range(len(SAVED.rstrip())):
        with pytest.raises(_Damaged):
            restored(SAVED[:length])


@settings(max_examples=300)
@given(st.data())
def test_any_value_anywhere_is_refused_or_leaves_the_trees_intact(data):
    document = parent = json.loads(SAVED)
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else [0, 1, 2]))
        if not isinstance(parent[key], dict | list) or data.draw(st.booleans()):
            break
        parent = parent[key]
    parent[key] = data.draw(VALUES)
    with suppress(_Damaged, InputError):
        state = restored(json.dumps(document).encode(), early_stopping_rounds=5)
        assert native.dumps(state.ensemble()) == native.dumps(MODEL)
