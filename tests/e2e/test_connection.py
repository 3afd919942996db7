"""What the autoscaler gets from the adapter besides sizes."""

import grpc
import pytest

from tests.e2e.shapes import WHOLE_CARDS
from tests.support.pki import Authority

pytestmark = pytest.mark.e2e

NODE_GROUPS = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/NodeGroups"


@pytest.mark.parametrize(("cheap", "dear"), [("t4", "a10g"), ("a10g", "t4")])
def test_the_price_expander_picks_the_cheaper_pool(world, cheap, dear):
    world.build({"t4": 0, "a10g": 0}, WHOLE_CARDS)
    world.submit("whole")
    world.start(config={"steering": False}, prices={cheap: 0.5, dear: 5.0}, flags=["--expander=price"])
    world.expect({cheap: 1, dear: 0}, bought=1)


def test_the_autoscaler_scales_over_mutual_tls_and_a_client_without_a_certificate_is_refused(world, tmp_path):
    authority = Authority(tmp_path)
    world.build({"t4": 0})
    world.submit("half", 2, mem=7000)
    world.start(tls=authority)
    world.expect({"t4": 1}, bought=1)

    def node_groups(*key_and_certificate):
        credentials = grpc.ssl_channel_credentials(authority.certificate.read_bytes(), *key_and_certificate)
        with grpc.secure_channel(f"127.0.0.1:{world.port}", credentials) as channel:
            return channel.unary_unary(NODE_GROUPS)(b"", timeout=20)

    certificate, key = authority.issue("client")
    assert b"t4" in node_groups(key.read_bytes(), certificate.read_bytes())
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        node_groups()
