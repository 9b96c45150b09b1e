"""docs/how-parity-works.md says what is so."""

from scripts.mutation_test import KINDS
from tests.support import docs


def test_the_number_of_kinds_of_fault():
    assert f"faults of {len(KINDS)} kinds" in docs.page("how-parity-works.md")
