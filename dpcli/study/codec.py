"""Messages to JSON values and back. Decoding trusts nothing."""

import json
import re
from fractions import Fraction
from typing import Any, TypeVar

import msgspec

from dpcli.core.errors import MalformedError

Kind = TypeVar("Kind")

# Long enough for any δ that a float holds. No exponent, which could stand for endless digits.
FRACTION = re.compile(r"[0-9]{1,400}(/[1-9][0-9]{0,400})?")


def encode(value: Any) -> Any:
    # Besides fractions, only numpy's numbers are new to msgspec.
    return msgspec.to_builtins(
        value, enc_hook=lambda item: str(item) if isinstance(item, Fraction) else item.item()
    )


def decode(kind: type[Kind], value: Any) -> Kind:
    try:
        # As text, in which msgspec also refuses an infinity and broken Unicode.
        return msgspec.json.decode(json.dumps(value), type=kind, dec_hook=_fraction)
    except (msgspec.MsgspecError, RecursionError) as error:
        # Of the library's message, which may quote the file, only the names of our fields are kept.
        place = re.search(r" - at `\$\.([a-z_.\[\]0-9]+)`$", str(error))
        where = f"'{place[1]}'" if place else "the file"
        raise MalformedError(f"{where} has a field missing, unknown or out of range") from None


def _fraction(kind: type, text: Any) -> Fraction:
    if not (isinstance(text, str) and FRACTION.fullmatch(text)):
        raise ValueError("not a fraction")
    return Fraction(text)
