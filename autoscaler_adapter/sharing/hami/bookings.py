"""What the pods that are on a node already use of its cards."""

from collections.abc import Iterable, Sequence

from autoscaler_adapter.model.cluster import Pod
from autoscaler_adapter.model.sharing import Cards
from autoscaler_adapter.sharing.base import Misfit
from autoscaler_adapter.sharing.hami import fit
from autoscaler_adapter.sharing.hami.annotations import ALLOCATED, Share, parse_allocation
from autoscaler_adapter.sharing.hami.requests import Ask, HamiRequest, Policy, Reader

_UNKNOWN_CARD = "a running pod whose cards are not known"


def book(reader: Reader, cards: Cards, pods: Sequence[Pod]) -> Cards:
    """Returns the cards with these pods' shares in use: as annotated, or else as requested."""
    position = {card.id: at for at, card in enumerate(cards)}
    unrecorded = []
    for pod in pods:
        init, running = reader.asks(pod)
        phases = _recorded_phases(pod, len(init), len(running))
        if phases and all(share.card in position for phase in phases for share in phase):
            cards = fit.peak([_with_shares(cards, phase, position) for phase in phases])
        elif init or running or pod.annotations.get(ALLOCATED, "").strip(";"):
            unrecorded.append((pod, () if pod.initialized else init, running))
    for pod, init, running in unrecorded:
        cards = _with_asks(cards, init, running, reader, pod)
    # A file may simply leave the annotation out.
    if len(cards) > 1 and any(pod.admitted or ALLOCATED in pod.annotations for pod, _, _ in unrecorded):
        return tuple(card._replace(doubt=_UNKNOWN_CARD) for card in cards)
    return cards


def _recorded_phases(pod: Pod, init: int, running: int) -> list[list[Share]] | None:
    """The shares of each init container that may still run, then those that last. None if unreadable."""
    containers = parse_allocation(pod.annotations.get(ALLOCATED, ""))
    # v2.8 recorded no init container, and its pods outlive an upgrade.
    if not containers or len(containers) < max(running - len(pod.spec.init_containers), 1):
        return None
    if len(containers) != init + running:
        init = 0
    lasting = [share for shares in containers[init:] for share in shares]
    return [lasting] if pod.initialized else [*containers[:init], lasting]


def _with_shares(cards: Cards, shares: Iterable[Share], position: dict[str, int]) -> Cards:
    after = list(cards)
    for card, memory_mib, cores in shares:
        after[position[card]] = after[position[card]].booked(1, memory_mib, cores)
    return tuple(after)


def _with_asks(
    cards: Cards, init: tuple[Ask, ...], running: tuple[Ask, ...], reader: Reader, pod: Pod
) -> Cards:
    """Books the pod where HAMi would put it now. It is there whether it fits or not."""
    if not init and not running:
        # It holds something that cannot be read, and its spec does not say what.
        running = (Ask(cards=1, memory_mib=0, percent=100, cores=0),)
    request = reader.request(pod)
    selector = request.selector if isinstance(request, HamiRequest) else None
    policy = reader.policy(pod.annotations) or Policy(("spread",))
    placed = fit.place(HamiRequest(init=init, running=running, policy=policy, selector=selector), cards)
    if not isinstance(placed, Misfit):
        return placed
    after = list(cards)
    for ask in running or init:
        emptiest = sorted(range(len(after)), key=lambda at: after[at].used_memory_mib - after[at].memory_mib)
        for at in emptiest[: ask.cards]:
            after[at] = after[at].booked(1, ask.memory_on(after[at]), ask.cores)
    return tuple(after)
