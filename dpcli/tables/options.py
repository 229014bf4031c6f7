"""Check the options that override the reader's guesses."""

import re
from dataclasses import replace

from dpcli.core.errors import UsageError
from dpcli.core.request import ReadOptions

SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
SEPARATOR_SPELLINGS = {"\\t": "\t"} | {name: mark for mark, name in SEPARATOR_NAMES.items()}
ADDRESS = r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})"
DECIMAL_SPELLINGS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}


def checked(options: ReadOptions) -> ReadOptions:
    """The options, with each mark as its character."""
    separator, decimal = options.separator, options.decimal
    if separator is not None:
        separator = SEPARATOR_SPELLINGS.get(separator.lower(), separator)
        one_mark = len(separator) == 1 and separator.isascii() and not separator.isalnum()
        if not one_mark or separator in '"\r\n\0':
            raise UsageError(f"--separator cannot be '{separator}'. Give one of , ; | or tab.")
    if decimal is not None and (decimal := DECIMAL_SPELLINGS.get(decimal.lower())) is None:
        raise UsageError(f"--decimal cannot be '{options.decimal}'. Give . or ,")
    if options.encoding is not None:
        try:
            "a".encode(options.encoding, "ignore")
        except (LookupError, ValueError):
            raise UsageError(
                f"--encoding cannot be '{options.encoding}'. Give a name such as utf-8, utf-16, "
                "windows-1252 or shift-jis."
            ) from None
    if options.cluster is not None:
        address = re.fullmatch(ADDRESS, options.cluster)
        if not address or int(address["port"]) >= 2**16:
            raise UsageError(f"--cluster cannot be '{options.cluster}'. Write tcp://HOST:PORT.")
    return replace(options, separator=separator, decimal=decimal)
