"""`dpcli` with noise that follows from its arguments, so that the manual's outputs can be compared.

`--seed` would not do: readers copy the commands, and neither a ledger nor a study takes it.
"""

import os
import random
import secrets
import sys


def fix_noise(words, assign=setattr):
    source = random.Random(" ".join(words))
    assign(os, "urandom", source.randbytes)
    assign(secrets, "randbits", source.getrandbits)
    assign(secrets, "token_hex", lambda size: source.randbytes(size).hex())


if __name__ == "__main__":
    from dpcli.cli.main import main

    fix_noise(sys.argv[1:])
    main()
