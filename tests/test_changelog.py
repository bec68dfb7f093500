import re
from pathlib import Path

import featwalk


def test_the_version_is_the_changelogs_newest_entry():
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8")
    assert featwalk.__version__ == re.search(r"^## (\S+)", changelog, re.MULTILINE)[1]
