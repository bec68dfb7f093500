"""``help()`` describes every parameter of every public class, function and method."""

import doctest
import inspect
import pkgutil
import re

import pytest
from release.interface import PUBLIC_MODULES

# Users get these from featwalk and never call them, so they describe attributes instead.
RESULT_TYPES = ["featwalk.Assessment", "featwalk.Comparison", "featwalk.Slices"]
# Nor do they call these: they write a class that fits a protocol, and are handed a problem.
NEVER_CALLED = [
    "featwalk.InputError",
    *(f"featwalk.extend.{name}" for name in ("Search", "Objective", "Ranking", "Problem")),
]
MAIN_NAMES = [
    "featwalk.SubsetSelector",
    "featwalk.RankSelector",
    "featwalk.RelevanceSelector",
    "featwalk.assess",
    "featwalk.compare",
    "featwalk.envs.TraverseEnv",
    "featwalk.score_subsets",
    "featwalk.select_by_slice",
    "featwalk.construction.CandidateFeatures",
]
PUBLIC_NAMES = [
    f"{module}.{name}" for module in PUBLIC_MODULES for name in pkgutil.resolve_name(module).__all__
]
FIT_METHODS = [
    f"{name}.{method}"
    for name in PUBLIC_NAMES
    for method in ("fit", "partial_fit")
    if hasattr(pkgutil.resolve_name(name), method)
]
CALLED_NAMES = [
    name for name in PUBLIC_NAMES + FIT_METHODS if name not in RESULT_TYPES + NEVER_CALLED
]
FUNCTIONS = [name for name in CALLED_NAMES if inspect.isfunction(pkgutil.resolve_name(name))]


def docstring_of(name):
    return inspect.getdoc(pkgutil.resolve_name(name)) or ""


def section(docstring, title):
    """The text under a numpydoc heading; empty if there is none."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", docstring, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True)).get(title, "")


def described(text):
    """The names in a section's ``name : type`` lines that have an indented meaning below them."""
    entries = re.findall(r"^(\S.*?) : \S.*\n +\S", text, re.MULTILINE)
    return {name.lstrip("*\\") for entry in entries for name in entry.split(", ")}


def test_a_parameter_needs_both_a_type_and_a_meaning():
    docstring = inspect.cleandoc("""Summary.

        Parameters
        ----------
        a, b : int
            Described together.
        no_meaning : int
        no_type
            Not enough.
        **rest : dict
            Described.

        Returns
        -------
        result : int
            No parameter.
        """)
    assert described(section(docstring, "Parameters")) == {"a", "b", "rest"}


@pytest.mark.parametrize("name", PUBLIC_NAMES + FIT_METHODS)
def test_it_has_a_docstring_of_its_own(name):
    public = pkgutil.resolve_name(name)
    assert public.__doc__
    assert not public.__doc__.startswith(f"{public.__name__}("), "dataclass made this one up"


@pytest.mark.parametrize("name", CALLED_NAMES)
def test_every_parameter_is_described_and_no_other(name):
    parameters = set(inspect.signature(pkgutil.resolve_name(name)).parameters) - {"self"}
    assert described(section(docstring_of(name), "Parameters")) == parameters


@pytest.mark.parametrize("name", RESULT_TYPES)
def test_every_field_of_a_result_is_described(name):
    fields = inspect.signature(pkgutil.resolve_name(name)).parameters
    public_fields = {field for field in fields if not field.startswith("_")}
    assert public_fields - described(section(docstring_of(name), "Attributes")) == set()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_says_what_it_returns(name):
    assert section(docstring_of(name), "Returns").strip()


@pytest.mark.parametrize("name", MAIN_NAMES)
def test_the_main_names_have_an_example(name):
    """``test_manual.py`` runs the examples of every source file."""
    assert doctest.DocTestParser().get_examples(section(docstring_of(name), "Examples"))
