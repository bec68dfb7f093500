"""The table of several targets' scores, in words."""

from featwalk._report.data import AssessmentData
from featwalk._report.words import SUBSET_NAMES, shown_as


def target_rows(assessment: AssessmentData) -> list[list[str]]:
    """A header, and then a row for each target. Nothing if there is just one."""
    targets = assessment.targets
    if not len(targets["name"]):
        return []
    shown = shown_as(str(targets["metric"][0]))
    selection = f"{SUBSET_NAMES['selection']}'s {shown.name}"
    rows = [["target", selection, SUBSET_NAMES["all"], SUBSET_NAMES["none"], ""]]
    for place, name in enumerate(targets["name"].tolist()):
        rows.append(
            [
                name,
                shown.interval_text(*(targets[key][place] for key in ("score", "low", "high"))),
                shown.text(targets["all_features_score"][place]),
                shown.text(targets["no_features_score"][place]),
                "served worse" if targets["is_worse"][place] else "",
            ]
        )
    return rows
