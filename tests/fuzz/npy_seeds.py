"""Files that NumPy writes: every kind of element, order and version, alone and in archives."""

import io
import zipfile
from collections.abc import Iterator

import numpy as np

CHANGES = 10_000
NUMBERS = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1", "c8", "c16"]


def arrays() -> Iterator[np.ndarray]:
    for code in NUMBERS:
        yield np.arange(6).astype(code).reshape(2, 3)
    for code in (">f4", ">c8", ">U2", "S2", "U2"):
        yield np.asfortranarray(np.arange(12).astype(code).reshape(2, 3, 2))
    yield np.array(["", "naïve", "日本語"])
    yield np.array(1.5)
    yield np.zeros((2, 0, 3), np.float32)
    yield np.zeros(2, [("x", "f4"), ("y", "i2")])


def npy(array: np.ndarray, version: int = 1) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, (version, 0))
    return file.getvalue()


def npz(members: list[np.ndarray], method: int, zip64: bool) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for index, array in enumerate(members):
            entry = zipfile.ZipInfo(f"arr_{index}.npy")  # with a fixed date, unlike np.savez
            entry.compress_type = method
            with archive.open(entry, "w", force_zip64=zip64) as member:
                member.write(npy(array))
    return file.getvalue()


def seeds() -> Iterator[bytes]:
    everything = list(arrays())
    yield from map(npy, everything)
    yield npy(everything[0], 2)
    yield npy(everything[-4], 3)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        for zip64 in (False, True):
            yield npz(everything[:2], method, zip64)
            yield npz(everything[-5:-1], method, zip64)
    yield npz([], zipfile.ZIP_STORED, False)
