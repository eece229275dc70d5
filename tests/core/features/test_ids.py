"""Many ids are looked up as numbers, and get the codes that their words have."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from sparkboost import InputError
from sparkboost.core.features.categories import Category
from sparkboost.core.features.encoder import Encoder
from tests.support.schemas import schema_of

WORDS = (*(str(2**62 - 3 * at) for at in range(10_000)), "0", "-7")


def codes(words, cells):
    schema = schema_of(1, ("user",), vocabularies={0: words}, ids=(0,), target_encoded=(0,))
    struct = pa.StructArray.from_arrays([pa.array(cells, pa.binary())], ["user"])
    return Encoder(schema).struct(struct, 1).values[:, 0]


@pytest.mark.parametrize("beyond_64_bits", [(), (str(2**70),)])
def test_an_id_gets_its_position_and_an_unseen_one_the_next(beyond_64_bits):
    words = WORDS + beyond_64_bits
    cells = [WORDS[5], "-7", None, "0", str(2**62 + 1), "-8", "1"]
    expected = [5, 10_001, np.nan, 10_000, *[len(words)] * 3]
    np.testing.assert_array_equal(codes(words, cells), expected)


@pytest.mark.parametrize("word", ["-07", "0x0", "1.5"])
def test_another_spelling_of_a_number_is_refused(word):
    with pytest.raises(InputError, match=word):
        codes(WORDS, ["0", word])


@pytest.mark.parametrize("count", [3, 20_000])
def test_few_or_many_names_survive_a_pickle_and_are_found_by_their_spelling(count):
    feature = Category(tuple(f"é\0{at}" for at in range(count)), by_target=True)
    copy = pickle.loads(pickle.dumps(feature))
    assert copy == feature
    assert copy.codes_of(pa.array(["é\x002".encode(), b"\xff"])).tolist() == [2, -1]
