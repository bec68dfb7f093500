"""Every public name is documented in full, since its docstring is its page in the reference."""

import dataclasses
import inspect
import pkgutil

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate
from release.interface import PUBLIC_MODULES

# numpydoc's codes for a parameter that is missing, unknown, or without a type or a description.
PARAMETER_CHECKS = {"PR01", "PR02", "PR04", "PR07", "PR10"}
NO_RETURNS_SECTION = "RT01"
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
    "featwalk.construction.FeatureSearch",
    "featwalk.AcquisitionClassifier",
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


def sections(name):
    return NumpyDocString(inspect.getdoc(pkgutil.resolve_name(name)) or "")


def is_result(name):
    """Whether it is a dataclass that users are handed, which describes attributes instead."""
    is_dataclass = dataclasses.is_dataclass(pkgutil.resolve_name(name))
    return is_dataclass and sections(name)["Attributes"] and not sections(name)["Parameters"]


def is_called(name):
    public = pkgutil.resolve_name(name)
    return not (is_result(name) or getattr(public, "_is_protocol", False))


# A problem's fields are featwalk's own. A search reads it through properties and methods.
RESULTS = [name for name in PUBLIC_NAMES if is_result(name) and name != "featwalk.extend.Problem"]


@pytest.mark.parametrize("name", PUBLIC_NAMES + FIT_METHODS)
def test_it_has_a_docstring_of_its_own(name):
    public = pkgutil.resolve_name(name)
    assert public.__doc__
    assert not public.__doc__.startswith(f"{public.__name__}("), "dataclass made this one up"


@pytest.mark.parametrize("name", list(filter(is_called, PUBLIC_NAMES + FIT_METHODS)))
def test_it_describes_its_parameters_and_what_it_returns(name):
    checks = {*PARAMETER_CHECKS, NO_RETURNS_SECTION}
    assert [message for code, message in validate(name)["errors"] if code in checks] == []


@pytest.mark.parametrize("name", RESULTS)
def test_every_field_of_a_result_is_described(name):
    fields = {field.name for field in dataclasses.fields(pkgutil.resolve_name(name))}
    described = {each for entry in sections(name)["Attributes"] for each in entry.name.split(", ")}
    assert {field for field in fields if not field.startswith("_")} - described == set()


@pytest.mark.parametrize("name", MAIN_NAMES)
def test_the_main_names_have_an_example(name):
    """``test_manual.py`` runs the examples of every source file."""
    assert any(line.startswith(">>> ") for line in sections(name)["Examples"])
