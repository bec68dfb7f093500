"""Every call and command line that the release took is still taken, with the same defaults."""

import ast
import json
import pkgutil

import pytest
from manual import EXAMPLE, PAGES
from release.interface import describe_commands, describe_signature
from release.samples import STORED
from sklearn.datasets import load_breast_cancer

SIGNATURES = json.loads((STORED / "signatures.json").read_text())
COMMANDS = json.loads((STORED / "commands.json").read_text())
# Defaults that have changed since. Classes are now scored by the log loss.
CHANGED_DEFAULTS = {"squared loss": "calibrated log loss or MSE"}
EXAMPLES = json.loads((STORED / "examples.json").read_text())
# The changelog gives the upgrade step for each.
SIGNATURES["featwalk.searches.Guided"]["defaults"]["max_rounds"] = "None"


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments_keep_their_places_names_and_defaults(name):
    released = SIGNATURES[name]
    current = describe_signature(name)
    assert current["by_position"][: len(released["by_position"])] == released["by_position"]
    for argument, default in released["defaults"].items():
        assert argument in current["defaults"]
        if default != "required":
            assert current["defaults"][argument] == default, argument
    for argument in current["defaults"].keys() - released["defaults"].keys():
        assert current["defaults"][argument] != "required", argument


def test_public_names_are_still_exported():
    for dotted_name in SIGNATURES:
        owner_name, name = dotted_name.rsplit(".", 1)
        is_method = owner_name in SIGNATURES
        if not is_method:
            assert name in pkgutil.resolve_name(owner_name).__all__


@pytest.mark.parametrize("name", COMMANDS)
def test_commands_keep_their_arguments_flags_and_defaults(name):
    released = COMMANDS[name]
    current = describe_commands()[name]
    assert current["n_arguments"] >= released["n_arguments"]
    assert current["n_required_arguments"] <= released["n_required_arguments"]
    for spelling, then in released["flags"].items():
        now = current["flags"][spelling]
        assert now["takes_value"] == then["takes_value"], spelling
        if then["repeatable"]:
            assert now["repeatable"], spelling
        if then["default"] is not None:
            assert now["default"] == CHANGED_DEFAULTS.get(then["default"], then["default"]), (
                spelling
            )
    for spelling, now in current["flags"].items():
        if now["required"]:
            assert released["flags"][spelling]["required"], spelling


def statements(code):
    return [ast.dump(statement) for statement in ast.parse(code).body]


def is_still_in_the_manual(page):
    """If so, test_manual.py runs it, as it does the released command lines."""
    texts = [path.read_text("utf-8") for path in PAGES if path.stem == page]
    code = "\n".join(example[2] for text in texts for example in EXAMPLE.finditer(text))
    today = iter(statements(code))
    return all(statement in today for statement in statements(EXAMPLES[page]))


@pytest.mark.parametrize("page", [page for page in EXAMPLES if not is_still_in_the_manual(page)])
def test_the_released_manuals_examples_run(page, tmp_path, monkeypatch):
    """They assert their own results."""
    monkeypatch.chdir(tmp_path)
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    corner = X.iloc[::3, :8], y[::3]  # The README's calls are the same on less of its table.
    monkeypatch.setattr("sklearn.datasets.load_breast_cancer", lambda **_: corner)
    # Under this name the example that starts a cluster is passed over; test_cluster.py has one.
    names = {"__name__": "example"}
    exec(EXAMPLES[page], names)
    assert names.keys() & {"SubsetSelector", "RankSelector"}
