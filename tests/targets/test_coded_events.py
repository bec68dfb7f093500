import numpy as np
import pytest

from featwalk import InputError
from featwalk._data.targets.survival import Survival


def events(event, censored):
    y = np.rec.fromarrays([[event, censored] * 5, np.arange(10.0)], names="status,months")
    return Survival.of(np.asarray(y), "y").has_event.tolist()


@pytest.mark.parametrize(
    "spellings",
    [("1:DECEASED", "0:LIVING"), ("1:Recurred", "0:DiseaseFree"), ("2 = dead", "1 = alive")],
)
def test_an_event_may_be_a_code_with_its_label(spellings):
    assert events(*spellings) == [True, False] * 5


def test_a_code_that_its_label_belies_is_refused():
    with pytest.raises(InputError, match="which is the event"):
        events("0:DECEASED", "1:Well")
