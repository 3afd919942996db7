"""Size changes that were accepted and have not reached the back end yet."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from autoscaler_adapter.errors import AdapterError, RefusedError

LastLook = Callable[[], None]
"""Runs before each try at a removal, and raises StillInUseError to drop it or TransientError to hold it."""


class StillInUseError(RefusedError):
    """The machine's node is wanted after all."""


@dataclass(slots=True, eq=False)
class Write:
    """The removal of one machine or, with no `instance_id`, a resize.

    A resize carries no size: that is read off the target when its turn comes, so it is never out of date.
    """

    give_up_at: float
    instance_id: str | None = None
    last_look: LastLook | None = None
    uncertain_until: float = -math.inf
    """An earlier try may have gone through, and until then reads may not show it."""
    error: AdapterError | None = None
    finished: threading.Event = field(default_factory=threading.Event)
