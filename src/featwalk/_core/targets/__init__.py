"""What is to be predicted. Each kind of target is one module."""

from featwalk._core.targets.base import Target
from featwalk._core.targets.classes import Classes
from featwalk._core.targets.numbers import Numbers

__all__ = ["TARGET_BY_TASK", "Classes", "Numbers", "Target"]

TARGET_BY_TASK: dict[str, type[Target]] = {
    Classes.task: Classes,
    Numbers.task: Numbers,
}
