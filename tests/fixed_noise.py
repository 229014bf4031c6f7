"""`dpcli` with noise that follows from its arguments, so that the manual's outputs can be compared.

`--seed` would not do: readers copy the commands, and neither a ledger nor a study takes it.
"""

import os
import random
import secrets
import sys
from functools import cache

import numpy.random  # noqa: F401  It keeps the `randbits` that it finds, so it must come first.


def fix_noise(words, assign=setattr):
    """Libraries draw too, on their first import. No draw of another size or kind shifts ours."""
    command = " ".join(words)
    stream = cache(lambda size: random.Random(f"{size} bytes for {command}"))
    assign(os, "urandom", lambda size: stream(size).randbytes(size))
    assign(secrets, "token_hex", lambda size: stream(size).randbytes(size).hex())
    assign(secrets, "randbits", lambda size: random.Random(command).getrandbits(size))


if __name__ == "__main__":
    from dpcli.cli.main import main

    fix_noise(sys.argv[1:])
    main()
