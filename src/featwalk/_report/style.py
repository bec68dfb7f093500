"""What all the pictures share."""

from featwalk._core.checks import printable

KEPT, PALE, GREY, ORANGE = "#1f5fa8", "#eef1f5", "#7b8491", "#d9822b"
MAX_NAME = 28


def short_label(name: str) -> str:
    """Draw it with ``parse_math=False``, or matplotlib reads ``$x$`` as a formula."""
    return printable(name if len(name) <= MAX_NAME else name[: MAX_NAME - 1] + "…")
