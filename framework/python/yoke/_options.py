"""Hands a deployment file and keywords to libyoke, which alone knows the options."""

import json
import os
from collections.abc import Mapping
from typing import TypeAlias

from ._advice import KEYWORDS
from ._native import ConfigError, Deployment, Error

StrPath: TypeAlias = str | os.PathLike[str]


def encode_path(path: StrPath, what: str, error: type[Error]) -> bytes:
    try:
        encoded = os.fsencode(path)
    except (TypeError, UnicodeError):
        raise error(f"expected the path of {what}, got {path!r:.60}") from None
    if b"\0" in encoded:
        raise error(f"expected the path of {what}, got one that holds a NUL: {path!r:.60}")
    return encoded


def deploy(config: StrPath | None, options: Mapping[str, object]) -> Deployment:
    """The file's settings, if there is one, with each keyword in place of its key."""
    if config is None:
        deployment = Deployment()
    else:
        deployment = Deployment.load(encode_path(config, "a deployment file", ConfigError))
    return set_options(deployment, options)


def set_options(deployment: Deployment, options: Mapping[str, object]) -> Deployment:
    for key, value in options.items():
        if key in KEYWORDS:
            raise ConfigError(f"{key} is a keyword of ONNX Runtime. {KEYWORDS[key]}")
        try:
            text = json.dumps(value, ensure_ascii=False, default=_plain)
            deployment.set_option(os.fsencode(key), text.encode(errors="surrogateescape"))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{key}: {error}") from None
    return deployment


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # numpy's arrays and scalars
        return value.tolist()
    raise TypeError(f"expected a string, number, path, list or dict, got {type(value).__name__}")
