"""What is to be predicted. Each kind of target is one module, and `reading` tells them apart."""

from featwalk._data.targets.base import Target
from featwalk._data.targets.classes import Classes
from featwalk._data.targets.numbers import Numbers

__all__ = ["Classes", "Numbers", "Target"]
