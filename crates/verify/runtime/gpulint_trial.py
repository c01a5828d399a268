"""What one trial of a Python harness chooses, and what it tells `gpulint verify`."""

import os
import sys
from typing import NoReturn

VARIANT = int(sys.argv[1]) if len(sys.argv) > 1 else 0
#: Values for made-up arguments, by name. A name that starts with `#` is one of the harness's own settings.
CHOICES = dict(line.split("=", 1) for line in os.environ.get("GPULINT_CHOICES", "").splitlines())
_said: set[tuple[str, str]] = set()


def say(key: str, text: object) -> None:
    """Prints a fact for the verdict, once."""
    fact = key, " ".join(str(text).split())
    if fact not in _said and len(_said) < 4000:
        _said.add(fact)
        print(f"\ngpulint {key}: {fact[1]}", file=sys.stderr, flush=True)


def give_up(key: str, reason: object) -> NoReturn:
    say(key, reason)
    os._exit(3)


def is_chosen(name: str, number: int) -> bool:
    return int(CHOICES.get(name, 0)) == number
