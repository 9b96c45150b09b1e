"""Editors, `help()` and type checkers see the real keywords of each function."""

import inspect
import pydoc
import runpy

import pytest

import modelport
from modelport.core.options import options_of
from modelport.testing import assert_parity
from tests.support.docs import ROOT

FUNCTIONS = [
    *((name, getattr(modelport, name)) for name in ("convert", "inspect", "load", "record", "run", "transplant")),
    ("verify", modelport.verify),
    ("verify", assert_parity),
    ("inspect", modelport.load_weights),
    ("load", modelport.Predictor),
]


def test_the_generated_module_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/generate_keywords.py"))
    assert script["MODULE"].read_text() == script["module_text"](), "Run scripts/generate_keywords.py."


@pytest.mark.parametrize(("command", "function"), FUNCTIONS, ids=[function.__name__ for _, function in FUNCTIONS])
def test_the_signature_and_the_help_show_each_option(command, function):
    parameters, text = inspect.signature(function).parameters, pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values())
    for name, option in options_of(command).items():
        assert parameters[name].default == option.default
        assert f"{name}: {option.help}" in text


def test_completion_offers_the_names_that_are_imported_lazily():
    assert set(modelport.__all__) <= set(dir(modelport))
