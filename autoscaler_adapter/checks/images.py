"""Images in which HAMi-core, the library that enforces limits, was reported not to hold them.

The source is Cozystack's GPU sharing guide for HAMi v2.8.1: https://github.com/cozystack/website/pull/517
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Libc:
    name: str
    mark: re.Pattern[str]
    holds_memory: bool = False
    only_on: tuple[int, int] | None = None
    """The HAMi release with which it was reported. None is any, and Volcano too."""


_SUSPECTS = (
    Libc("musl", re.compile(r"(?<![a-z])(alpine|musl)(?![a-z])")),
    Libc("glibc 2.39", re.compile(r"ubuntu[:_-]?24\.?04|(?<![a-z])noble(?![a-z])"), only_on=(2, 8)),
    Libc("glibc 2.35", re.compile(r"ubuntu[:_-]?22\.?04|(?<![a-z])jammy(?![a-z])"), True, (2, 8)),
)


def suspect_libc(image: str, hami_version: tuple[int, int] | None) -> Libc | None:
    """By the last part of the image's name and its tag: a registry or an owner may be called anything."""
    name = image.lower().partition("@")[0].rpartition("/")[2]
    found = next((libc for libc in _SUSPECTS if libc.mark.search(name)), None)
    return found if found and found.only_on in (None, hami_version) else None
