"""The keywords of a run, and the timeline that one can write."""

import copyreg
from collections.abc import Sequence
from numbers import Real
from typing import Literal, NamedTuple, NoReturn, TypeAlias

from . import _native
from ._native import DeviceTensor, Error, InputError, Stop
from ._options import StrPath, encode_path

Names: TypeAlias = str | Sequence[str]
RunOptions: TypeAlias = tuple[list[str], list[str], Stop | None, float | None, _native.Trace | None]


class Event(NamedTuple):
    """One span of a device's time."""

    kind: Literal["partition", "kernel", "upload", "download"]
    device: str
    name: str
    nodes: list[str]
    """The model's own nodes whose work it is."""
    begin_us: float
    """Since the trace was made."""
    end_us: float


class Trace:
    """A timeline of what devices did. Give it to any number of runs, from any thread."""

    def __init__(self) -> None:
        self._native = _native.Trace()

    @property
    def events(self) -> list[Event]:
        return [Event(*event) for event in self._native.events()]

    def to_json(self) -> str:
        """In the Trace Event format, which ui.perfetto.dev opens, with a row for each device."""
        return self._native.to_json()

    def save(self, path: StrPath) -> None:
        """Writes `to_json()` atomically."""
        _native.save_text(encode_path(path, "a file", InputError), self.to_json())


_BOUND_TO_A_PROCESS: dict[type, str] = {
    DeviceTensor: "it is in a device's memory. Use its numpy().",
    Stop: "it reaches only the runs of its own process.",
    Trace: "it gathers only the runs of its own process. Use its events.",
}


def _refuse_to_pickle(value: object) -> NoReturn:
    kind = type(value)
    raise Error(f"a {kind.__name__} cannot be pickled or copied: {_BOUND_TO_A_PROCESS[kind]}")


for _kind in _BOUND_TO_A_PROCESS:
    copyreg.pickle(_kind, _refuse_to_pickle)


def check_keywords(
    keep: Names | None,
    give_up: Names | None,
    stop: Stop | None,
    timeout: float | None,
    trace: Trace | None,
) -> RunOptions:
    """The keywords, checked, as the extension takes them."""
    if stop is not None and not isinstance(stop, Stop):
        raise InputError(f"stop: expected a yoke.Stop, got {type(stop).__name__}")
    if trace is not None and not isinstance(trace, Trace):
        raise InputError(f"trace: expected a yoke.Trace, got {type(trace).__name__}")
    if timeout is not None and not (isinstance(timeout, Real) and timeout >= 0):
        raise InputError(f"timeout: expected seconds from 0, got {timeout!r:.60}")
    return (
        _names("keep", keep),
        _names("give_up", give_up),
        stop,
        None if timeout is None or timeout == float("inf") else float(timeout),
        None if trace is None else trace._native,
    )


def _names(keyword: str, names: Names | None) -> list[str]:
    listed = [] if names is None else [names] if isinstance(names, str) else names
    if not isinstance(listed, Sequence) or not all(isinstance(name, str) for name in listed):
        raise InputError(f"{keyword}: expected a name, a glob or a list of them, got {names!r:.60}")
    return list(listed)
