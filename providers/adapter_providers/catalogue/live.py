"""The clouds' answers, kept in memory and renewed in the background.

Only the first look-up of a type waits, and all first look-ups of one account share one allowance of time.
Look-ups drive the renewals, so a catalogue that nobody asks has no thread.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from adapter_providers.catalogue.access import NoCredentialsError
from adapter_providers.catalogue.cloud import Cloud, Listing, Loading
from adapter_providers.catalogue.snapshot import by_name
from autoscaler_adapter.errors import AdapterError, TransientError
from autoscaler_adapter.model.pool import Account, PoolSpec

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Timing:
    """The cache's time limits, in seconds."""

    patience: float = 6
    """How long callers wait for one account in all. A sound account earns it back in `first_back_off`."""
    expiry: float = 6 * 3600
    retry_pauses: tuple[float, ...] = (0.25, 1)
    """Between the attempts of one look-up."""
    first_back_off: float = 60
    longest_back_off: float = 1800
    idle: float = 900
    """What no pool has asked about for this long is forgotten: a removed pool, or a rotated key."""


def ask_cloud(
    cloud: Cloud, account: Account, names: Collection[str], loading: Loading, pauses: tuple[float, ...]
) -> dict[str, Listing]:
    """Returns the listed types by name, trying again after each pause on a TransientError."""
    try:
        return by_name(cloud.list_types(account, names, loading))
    except TransientError as error:
        if not pauses or (error.retry_after or 0) > pauses[0]:
            raise
    except AdapterError:
        raise
    except Exception as error:
        # Without its text, which may quote a secret.
        raise TransientError(f"the SDK failed with {type(error).__name__}") from error
    time.sleep(pauses[0])
    return ask_cloud(cloud, account, names, loading, pauses[1:])


@dataclass(slots=True)
class _Place:
    """One account's list of types in one region or zone."""

    cloud: Cloud
    account: Account
    label: str
    used_at: float = 0.0
    wanted: set[str] = field(default_factory=set)
    answered: set[str] = field(default_factory=set)
    types: dict[str, Listing] = field(default_factory=dict)
    answered_at: float | None = None
    due_at: float = float("-inf")
    back_off: float = 0.0
    error: AdapterError | None = None
    running: threading.Event | None = None
    """Set when the look-up under way ends."""
    importing: bool = False
    missed: set[str] = field(default_factory=set)

    def knows_of(self, name: str) -> bool:
        return name in self.answered if self.cloud.asks_by_name else self.answered_at is not None

    @contextmanager
    def loading(self) -> Iterator[None]:
        self.importing = True
        try:
            yield
        finally:
            self.importing = False


@dataclass(slots=True)
class _Login:
    """One account."""

    first_pool: str
    places: dict[str, _Place] = field(default_factory=dict)
    waited: float = 0.0
    waited_at: float = 0.0

    def errors(self) -> list[AdapterError]:
        return [place.error for place in self.places.values() if place.error]


class LiveTypes:
    """A cache of the instance types that the clouds' APIs list. Safe to call from several threads."""

    def __init__(self, timing: Timing | None = None, now: Callable[[], float] = time.monotonic) -> None:
        self._timing = timing or Timing()
        self._now = now
        self._lock = threading.Lock()
        self._logins: dict[tuple[str, frozenset[tuple[str, str]]], _Login] = {}

    def find(self, cloud: Cloud, pool: PoolSpec, name: str) -> Listing | None:
        """Returns the type with this lower-case name. None if the cloud has not answered, or lacks it."""
        with self._lock:
            login, place = self._enter(cloud, pool)
            is_new = name not in place.wanted and not place.knows_of(name)
            place.wanted.add(name)
            unasked = not place.knows_of(name) and place.error is None
            if place.running is None and (unasked or self._now() >= place.due_at):
                self._start(login, place)
            awaited = place.running if is_new and place.error is None else None
        if awaited:
            self._wait(login, place, awaited)
        with self._lock:
            listing = place.types.get(name)
            if listing is None and place.knows_of(name) and name not in place.missed:
                place.missed.add(name)
                log.info("%s does not list %s; trying the bundled catalogue", place.label, name)
            return listing

    def age_seconds(self) -> Mapping[str, float]:
        ages: dict[str, float] = {}
        with self._lock:
            self._forget_idle()
            for (cloud, _), login in self._logins.items():
                for place in login.places.values():
                    if place.answered_at is not None:
                        ages[cloud] = max(ages.get(cloud, 0.0), self._now() - place.answered_at)
        return ages

    def failures(self) -> Mapping[str, AdapterError]:
        with self._lock:
            self._forget_idle()
            return {
                f"{cloud} account of pool {login.first_pool}": errors[0]
                for (cloud, _), login in self._logins.items()
                if (errors := login.errors())
            }

    def _enter(self, cloud: Cloud, pool: PoolSpec) -> tuple[_Login, _Place]:
        key = cloud.name, frozenset(pool.account.credentials.items())
        login = self._logins.setdefault(key, _Login(pool.name))
        where = cloud.place(pool.account)
        if where not in login.places:
            place = _Place(cloud, pool.account, f"{cloud.title} {where}".strip())
            for other in login.places.values():
                # Looking for credentials can take seconds, and ends the same in every region.
                if isinstance(other.error, NoCredentialsError):
                    place.error, place.due_at = other.error, other.due_at
            login.places[where] = place
        login.places[where].used_at = self._now()
        self._forget_idle()
        return login, login.places[where]

    def _forget_idle(self) -> None:
        oldest = self._now() - self._timing.idle
        for key, login in list(self._logins.items()):
            login.places = {where: place for where, place in login.places.items() if place.used_at >= oldest}
            if not login.places:
                del self._logins[key]

    def _wait(self, login: _Login, place: _Place, ended: threading.Event) -> None:
        with self._lock:
            if not login.errors() and self._now() - login.waited_at > self._timing.first_back_off:
                login.waited = 0.0
        while login.waited < self._timing.patience and not ended.is_set():
            began, was_importing = time.monotonic(), place.importing
            ended.wait(_TICK_SECONDS)
            if not (was_importing or place.importing):
                login.waited += time.monotonic() - began
        with self._lock:
            login.waited_at = self._now()
            if not ended.is_set():
                self._note(login, place, TransientError(f"no answer within {self._timing.patience:g} s"))

    def _start(self, login: _Login, place: _Place) -> None:
        place.running = threading.Event()
        # A daemon, so that a cloud that hangs cannot keep a command from ending.
        arguments = login, place, place.running
        threading.Thread(target=self._look_up, args=arguments, name="catalogue", daemon=True).start()

    def _look_up(self, login: _Login, place: _Place, ended: threading.Event) -> None:
        finished = False
        while not finished:
            with self._lock:
                names = frozenset(place.wanted)
            outcome = self._ask(place, names)
            with self._lock:
                self._record(login, place, names, outcome)
                # Another pool may have named a type meanwhile.
                if finished := bool(place.error) or all(map(place.knows_of, place.wanted)):
                    place.running = None
                    ended.set()

    def _ask(self, place: _Place, names: frozenset[str]) -> dict[str, Listing] | AdapterError:
        try:
            types = ask_cloud(place.cloud, place.account, names, place.loading, self._timing.retry_pauses)
        except AdapterError as error:
            return error
        if place.types and not types:
            return TransientError("the list of types came back empty")
        return types

    def _record(
        self, login: _Login, place: _Place, names: frozenset[str], outcome: dict[str, Listing] | AdapterError
    ) -> None:
        if isinstance(outcome, AdapterError):
            asked = (outcome.retry_after or 0) if isinstance(outcome, TransientError) else 0
            doubled = max(2 * place.back_off, self._timing.first_back_off, asked)
            place.back_off = min(doubled, self._timing.longest_back_off)
            place.due_at = self._now() + place.back_off
            self._note(login, place, outcome)
            return
        if place.error:
            log.info("%s answers, and its catalogue is in use", place.label)
        # A type that is withdrawn keeps its last figures, as its nodes may still run.
        place.types |= outcome
        place.answered |= names
        place.error, place.back_off, place.answered_at = None, 0.0, self._now()
        place.due_at = place.answered_at + self._timing.expiry

    def _note(self, login: _Login, place: _Place, error: AdapterError) -> None:
        # By kind, since a message can hold a request's id and so differ every time.
        if type(error) not in map(type, login.errors()):
            fallback = "the bundled catalogue" if place.answered_at is None else "its last answer"
            log.info("%s: %s; using %s", place.label, error, fallback)
        place.error = error
