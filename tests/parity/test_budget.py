"""`verify --budget`, for a lossy file that another tool made."""

import numpy as np
import pytest
from numpy.linalg import norm

from modelport import InputError, UnverifiedError, verify
from tests.support.graphs import noise

VECTOR = "(float[N,16] x) => (float[N,16] y)"
MATRIX, X = noise(16, 16), noise(100, 16, seed=1)
ROUNDED = np.round(MATRIX * 4) / 4


def test_the_figures_are_those_of_their_definitions(model):
    source, lossy = (model(VECTOR, "y = MatMul(x, w)", w=w) for w in (MATRIX, ROUNDED))
    exact, actual = X @ MATRIX, X @ ROUNDED
    report = verify(source, lossy, budget=0.1, data=X, labels=exact.argmax(axis=1))
    (table,) = report.tables
    agreement = np.mean(actual.argmax(axis=1) == exact.argmax(axis=1))
    assert report.ok and dict(zip(table.columns, *table.rows, strict=True)) == {
        "output": "y",
        "error": pytest.approx(norm(actual - exact) / norm(exact), rel=1e-4),
        "budget": 0.1,
        "top-1 agreement": agreement,
        "source's accuracy": 1,
        "accuracy": agreement,
        "cosine similarity": pytest.approx(
            np.mean((actual * exact).sum(1) / norm(actual, axis=1) / norm(exact, axis=1))
        ),
    }
    over = verify(source, lossy, budget=0.01, data=X)
    assert over.exit_code == 1 and "over the budget of 0.01" in str(over)


def test_a_lossy_file_may_take_and_give_float16_but_not_integers(cli, model):
    source = model(VECTOR, "y = MatMul(x, w)", w=MATRIX)
    half = model("(float16[N,16] x) => (float16[N,16] y)", "y = MatMul(x, w)", w=MATRIX.astype(np.float16))
    whole = model("(float[N,16] x) => (int32[N,16] y)", "t = MatMul(x, w) y = Cast<to=6>(t)", w=MATRIX)
    assert cli("verify", source, "--against", half, "--budget", "0.01").code == 0
    assert cli("verify", source, "--against", half).code == 1
    assert cli("verify", source, "--against", whole, "--budget", "0.5").code == 1


def test_a_selection_is_judged_by_what_it_selects_from(model):
    signature, body = "(float[N,16] x) => (int64[N,8] y)", "scores = MatMul(x, w) top, y = TopK(scores, k)"
    report = verify(*(model(signature, body, w=w, k=[8]) for w in (MATRIX, ROUNDED)), budget=0.1, data=X)
    assert report.ok and [row[0] for row in report.tables[0].rows] == ["scores (before selection)"]


def test_a_constant_source_shows_nothing(model):
    with pytest.raises(UnverifiedError, match="constant"):
        verify(*[model(VECTOR, "y = Sub(x, x)")] * 2, budget=0.1)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"labels": [0]}, "Add --budget"), ({"budget": 0.1, "tolerance": 0.1}, "Leave out one")],
)
def test_options_that_do_not_go_together(model, options, words):
    with pytest.raises(InputError, match=words):
        verify(*[model(VECTOR, "y = Neg(x)")] * 2, **options)
