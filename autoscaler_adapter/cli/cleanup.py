"""`cleanup`: removes what the adapter wrote on nodes."""

import logging

import click

from autoscaler_adapter.cli.options import input_options
from autoscaler_adapter.controller.node_writer import clean_node, marked_nodes
from autoscaler_adapter.errors import AdapterError
from autoscaler_adapter.model.text import printable
from autoscaler_adapter.wiring.pools import Sources, connect

log = logging.getLogger(__name__)


@click.command("cleanup")
@input_options
@click.option("--dry-run", is_flag=True, help="Show what would be removed.")
def command(options: Sources, dry_run: bool) -> None:
    """Remove what the adapter wrote on nodes. Stop `serve` first, or it will write it again."""
    client = connect(options)
    if client is None:
        raise click.UsageError("name the cluster with --kubeconfig FILE or --in-cluster")
    nodes, failed = marked_nodes(client), 0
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
