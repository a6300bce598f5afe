"""The process that `maths` starts: pairs of answer and reply in, as JSON; one verdict a line out."""

import faulthandler
import json
import sys
from contextlib import redirect_stdout

_MAX_BYTES = 2 * 2**30


def main(seconds: float) -> None:
    from math_verify import parse, verify

    def is_equal(answer: str, reply: str) -> bool:
        with redirect_stdout(sys.stderr):
            expected = parse(f"$\\boxed{{{answer}}}$", parsing_timeout=None)
            return bool(verify(expected, parse(reply, parsing_timeout=None), timeout_seconds=None))

    is_equal(r"\frac{x}{2}", "$0.5 x$")  # The first call builds the parsers, which no reply should pay for.
    _limit_memory()
    print("ready", flush=True)
    for answer, reply in json.load(sys.stdin):
        # This watchdog is a C thread, so it fires even inside one endless multiplication.
        faulthandler.dump_traceback_later(seconds, exit=True)
        print(is_equal(answer, reply), flush=True)
    faulthandler.cancel_dump_traceback_later()


def _limit_memory() -> None:
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_BYTES, hard))


if __name__ == "__main__":
    main(float(sys.argv[1]))
