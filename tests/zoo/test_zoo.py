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


@pytest.mark.parametrize("name", PRETRAINED)
def test_pretrained(name):
    check(PRETRAINED[name])


@pytest.mark.parametrize("name", VOICES)
def test_voices(name):
    check(VOICES[name])


@pytest.mark.parametrize("name", PACKAGED)
def test_packaged(name):
    check(PACKAGED[name])


@pytest.mark.parametrize("name", OPTIMISED)
def test_optimised(name):
    check(OPTIMISED[name])


@pytest.mark.parametrize("name", ASSORTED)
def test_assorted(name):
    check(ASSORTED[name])


@pytest.mark.parametrize("name", SKETCHES)
def test_sketches(name):
    check(SKETCHES[name])
