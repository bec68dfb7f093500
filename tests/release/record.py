"""Store what a release offers and writes, in ``stored/``, for the tests to hold later code to.

Unpack the release (``git archive f0b1f7c`` for the stored one), then from the repository's root:

    PYTHONPATH=RELEASE/src:tests python -m release.record RELEASE
"""

import contextlib
import json
import pickle
import re
import shutil
import sys
import tempfile
from pathlib import Path

from command_line import featwalk as run
from release import interface, samples
from release.samples import STORED, X

import featwalk


def write_json(name, content):
    """One line for each key, which keeps the file short and its changes readable."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
    (STORED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_interface():
    names = interface.public_callables()
    write_json("signatures.json", {name: interface.describe_signature(name) for name in names})
    write_json("commands.json", interface.describe_commands())


def record_manual(release):
    examples = {}
    for page in [release / "README.md", *sorted((release / "docs").glob("*.md"))]:
        blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        if blocks and page.stem != "architecture":  # That page describes private code.
            examples[page.stem] = "\n".join(blocks)
    write_json("examples.json", examples)
    page = (release / "docs" / "command-line.md").read_text("utf-8")
    lines = re.findall(r"^featwalk (\w+ .*)", page, re.MULTILINE)
    (STORED / "command-lines.txt").write_text("\n".join(lines) + "\n")


def record_result_file():
    samples.write_wine()
    run("select", "wine.csv", "--target", "target", "--seed", 0, "--out", "result.json")
    shutil.copy("result.json", STORED)


def record_checkpoints():
    results = {}
    for name, checkpointed_run in samples.CHECKPOINTED_RUNS.items():
        results[name] = checkpointed_run(name)
        shutil.copytree(name, STORED / "checkpoints" / name)
    write_json("checkpoints.json", results)


def record_pickles():
    (STORED / "pickles").mkdir()
    expected = {}
    for name, sample in samples.fit_samples().items():
        (STORED / "pickles" / f"{name.replace('/', '-')}.pickle").write_bytes(pickle.dumps(sample))
        expected[name] = describe_sample(name, sample)
    write_json("pickles.json", expected)


def describe_sample(name, sample):
    """What the release itself answers, for the tests to ask of the unpickled object."""
    attributes = [each for each in dir(sample) if each[0] != "_" and hasattr(sample, each)]
    expected = {"attributes": attributes}
    kind = name.split("/")[0]
    if kind == "assessment":
        return expected | {"summary": sample.summary, "selected": sample.selected}
    if kind == "slices":
        return expected | {"frequency": sample.frequency.tolist()}
    expected["names"] = sample.get_feature_names_out().tolist()
    if kind == "construction":
        expected["last_row"] = sample.set_output(transform="pandas").transform(X).iloc[-1].tolist()
    if kind == "stream":
        sample.partial_fit(*samples.batch(2))
        expected["names_after_batch"] = sample.get_feature_names_out().tolist()
        scores = sample.scores_.tolist() if hasattr(sample, "scores_") else sample.score_
        expected["scores_after_batch"] = scores
    return expected


def main(release):
    if not Path(featwalk.__file__).is_relative_to(release):
        sys.exit(f"featwalk is not imported from {release}: put its src first in PYTHONPATH.")
    shutil.rmtree(STORED, ignore_errors=True)
    STORED.mkdir()
    # Runs get relative paths in a scratch folder, so that no stored file holds a real path.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record_interface()
        record_manual(release)
        record_result_file()
        record_checkpoints()
        record_pickles()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
