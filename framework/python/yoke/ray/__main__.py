"""`python -m yoke.ray deploy.yaml` serves a model over HTTP until it is interrupted."""

import signal
import sys
from argparse import SUPPRESS, ArgumentParser
from contextlib import suppress

from .._native import Error
from ._serve import serve


def main() -> None:
    parser = ArgumentParser("python -m yoke.ray", description=__doc__, argument_default=SUPPRESS)
    parser.add_argument("model", help="a deployment file, an ONNX file or a compiled file")
    parser.add_argument("--name", help="in the URL; default: the stem of the model's file")
    parser.add_argument("--host", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, help="default: 8000")
    parser.add_argument("--replicas", type=int, help="default: 1")
    parser.add_argument("--threads", type=int, help="of each replica; default: the file's, or 1")
    parser.add_argument("--batch-size", type=int, help="the most rows to merge; default: 32")
    parser.add_argument("--batch-wait", type=float, help="seconds to wait for them; default: 0")
    parser.add_argument("--independent-rows", action="store_true", help="merge without the proof")
    parser.add_argument("--outputs", nargs="+", help="default: all")
    parser.add_argument("--body-limit", type=int, help="in bytes; default: 32 MiB")
    with suppress(KeyboardInterrupt):
        try:
            print(f"Serving {serve(**vars(parser.parse_args()))}", flush=True)
        except Error as error:
            sys.exit(f"yoke.ray: {error}")
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
