"""Every model of the zoo matches ONNX Runtime on the CPU, through all its runs in one session."""

import pytest

from .assorted import ASSORTED
from .comparison import check
from .optimised import OPTIMISED
from .packaged import PACKAGED
from .pretrained import PRETRAINED
from .sketches import SKETCHES
from .voices import VOICES

pytestmark = pytest.mark.full
ZOO = PRETRAINED | VOICES | PACKAGED | OPTIMISED | ASSORTED | SKETCHES


@pytest.mark.parametrize("name", ZOO)
def test_model(name):
    check(ZOO[name])
