"""Every call and command line that the release took is still taken, with the same defaults."""

import json
import pkgutil
import shlex

import pytest
from command_line import featwalk as run
from release.interface import describe_commands, describe_signature
from release.samples import STORED, write_wine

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


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_released_manuals_examples_run(page, tmp_path, monkeypatch):
    """They assert their own results."""
    monkeypatch.chdir(tmp_path)
    # Under this name the example that starts a cluster is passed over; test_cluster.py has one.
    names = {"__name__": "example"}
    exec(EXAMPLES[page], names)
    assert names.keys() & {"SubsetSelector", "RankSelector"}


def test_the_released_manuals_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wine()
    for line in (STORED / "command-lines.txt").read_text().splitlines():
        assert run(*shlex.split(line)).exit_code == 0, line
    written = {path.name for path in tmp_path.iterdir()}
    assert written >= {"result.json", "report.html", "smaller.csv", "slices.png"}
