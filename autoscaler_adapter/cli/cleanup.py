"""`cleanup`: removes what the adapter wrote on nodes."""

import logging
from time import sleep
from typing import Any

import click

from autoscaler_adapter.cli.options import input_options
from autoscaler_adapter.controller.node_writer import clean_node, marked_nodes
from autoscaler_adapter.decide.node_marks.patches import applied_state
from autoscaler_adapter.errors import AdapterError, RefusedError
from autoscaler_adapter.kube.client import KubeClient
from autoscaler_adapter.kube.documents import node_from
from autoscaler_adapter.kube.leader_election import LEASE_SECONDS, Lease
from autoscaler_adapter.model.config import Config
from autoscaler_adapter.model.text import printable
from autoscaler_adapter.wiring.pools import Sources, connect

log = logging.getLogger(__name__)


@click.command("cleanup")
@input_options
@click.option("--dry-run", is_flag=True, help="Show what would be removed.")
@click.option(
    "--state-namespace",
    metavar="NAME",
    help="Clean up after the install with this stateNamespace alone, and wait until its `serve` has stopped.",
)
def command(options: Sources, dry_run: bool, state_namespace: str | None) -> None:
    """Remove what the adapter wrote on nodes. Stop `serve` first, or it will write it again."""
    client = connect(options)
    if client is None:
        raise click.UsageError("name the cluster with --kubeconfig FILE or --in-cluster")
    if state_namespace and not dry_run:
        _wait_for_serve(client, state_namespace)
    nodes, failed = marked_nodes(client), 0
    if state_namespace:
        nodes = [document for document in nodes if _may_belong_to(state_namespace, document)]
    for document in nodes:
        name = document["metadata"]["name"]
        try:
            changes = clean_node(client, document, dry_run=dry_run)
            click.echo(printable(f"{name}: {', '.join(changes)}"))
        except AdapterError as error:
            log.error("node %s is left as it is: %s", name, error)
            failed += 1
    click.echo(f"{len(nodes) - failed} node(s) {'would be ' if dry_run else ''}cleaned")
    if failed:
        raise SystemExit(1)


def _may_belong_to(namespace: str, document: dict[str, Any]) -> bool:
    """Returns whether the node's record is this install's, or cannot be read."""
    record = applied_state(node_from(document))
    return record is None or (record.owner or Config().state_namespace) == namespace


def _wait_for_serve(client: KubeClient, namespace: str) -> None:
    """Returns once the install's Lease can be taken, which shows that no `serve` writes on nodes."""
    lease = Lease(client, namespace)
    for _ in range(3 * LEASE_SECONDS):
        lease.renew(called=False)
        if lease.held:
            lease.release()
            return
        sleep(1)
    raise RefusedError(f"cannot take the Lease in {namespace}, so nothing was removed; stop `serve` first")
