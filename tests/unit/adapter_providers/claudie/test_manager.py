import logging
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapter_providers.claudie.client import Client
from adapter_providers.claudie.environment import read_settings
from adapter_providers.claudie.manager import Manager
from autoscaler_adapter.errors import AdapterError, InputError, RefusedError, TransientError
from autoscaler_adapter.model.names import GPU, GPU_LABEL, HOSTNAME_LABEL
from autoscaler_adapter.model.providers import CLOUD_TYPES
from autoscaler_adapter.model.taints import Taint
from autoscaler_adapter.quantity import GIB
from autoscaler_adapter.wiring.pools import PoolResolver, Sources
from tests.contract.harness import Clock
from tests.support.builders import a_pool
from tests.support.claudie_manager import READ, Code, FakeManager, NodePool, StatusError
from tests.support.claudie_wire import CREDENTIAL_FIELDS, SECRET

NAMES = {"PROJECT_NAME": "claudie-demo", "CLUSTER_NAME": "demo"}


@pytest.mark.parametrize(
    ("variables", "address", "port"),
    [
        ({"ADAPTER_PORT": "50000", "MANAGER_HOSTNAME": "manager", "MANAGER_PORT": "1"}, "manager:1", 50000),
        ({"ADAPTER_PORT": "8086\n"}, "localhost:50055", 8086),
        ({"MANAGER_PORT": "tcp://10.0.0.7:50055"}, "10.0.0.7:50055", 50000),
        ({"MANAGER_PORT": "tcp://[fd00::7]:5", "ADAPTER_PORT": "tcp://10.0.0.8:9"}, "[fd00::7]:5", 50000),
        ({"MANAGER_HOSTNAME": "manager", "MANAGER_PORT": "tcp://10.0.0.7:5"}, "manager:5", 50000),
        ({"MANAGER_HOSTNAME": "::1"}, "[::1]:50055", 50000),
    ],
)
def test_the_old_adapters_variables_are_read(variables, address, port):
    settings = read_settings(NAMES | variables)
    assert (settings.manager_address, settings.adapter_port) == (address, port)


@pytest.mark.parametrize(
    "variables",
    [{}, NAMES, {"CLUSTER_NAME": "eks", "MANAGER_PORT": "tcp://10.0.0.7:80"}, {"ADAPTER_PORT": "1"}],
)
def test_variables_that_were_set_for_something_else_are_ignored(variables):
    assert Manager.from_environment(variables) is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PROJECT_NAME", ""),
        ("ADAPTER_PORT", "70000"),
        ("MANAGER_PORT", "grpc"),
        ("MANAGER_HOSTNAME", "abc:50055"),
    ],
)
def test_a_bad_variable_is_named(name, value):
    with pytest.raises(InputError, match=name):
        Manager.from_environment(NAMES | {"ADAPTER_PORT": "50000", name: value})


def test_grpc_is_not_imported_without_the_variables():
    program = "import sys, adapter_providers.claudie.manager; sys.exit('grpc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_only_autoscaled_pools_are_found_with_the_hash_in_the_id_alone():
    fake = FakeManager(
        NodePool("my-gpu-y1lzsl0", min=1), NodePool("fixed-a1b2c3d", max=0), NodePool("a-0000000")
    )
    found = fake.connect(Clock()).discover().pools
    assert [(each.name, each.id, each.min_size, each.max_size) for each in found] == [
        ("a", "a-0000000", 0, 8),
        ("my-gpu", "my-gpu-y1lzsl0", 1, 8),
    ]


@pytest.mark.parametrize("cloud", CLOUD_TYPES)
def test_credentials_arrive_under_the_keys_of_claudies_secrets(cloud):
    (spec,) = FakeManager(NodePool(cloud=cloud)).connect(Clock()).discover().pools
    assert spec.account.credentials == {key: f"{SECRET}-{key}" for key in CREDENTIAL_FIELDS[cloud][1]}


def test_a_pool_from_a_file_cannot_be_resized_through_the_manager():
    with pytest.raises(RefusedError, match="leave the InputManifest out"):
        FakeManager().connect(Clock()).backend(a_pool(cards=0))


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("built", False, "has not built"),
        ("cluster", "prod", "CLUSTER_NAME.*'prod'"),
        ("config", "x", "PROJECT_NAME"),
    ],
)
def test_a_cluster_that_is_not_there_yet_is_waited_for(field, value, message):
    fake = FakeManager(NodePool())
    manager, right = fake.connect(Clock()), getattr(fake, field)
    setattr(fake, field, value)
    for ask in (manager.discover, manager.kubeconfig):
        with pytest.raises(TransientError, match=message):
            ask()
    setattr(fake, field, right)
    assert len(manager.discover().pools) == 1
    assert manager.kubeconfig() == fake.kubeconfig


def test_an_older_manager_gets_a_clear_message():
    with FakeManager(NodePool(), version=(0, 9)).listening() as variables:
        manager = Manager.from_environment(variables)
        with pytest.raises(RefusedError, match=r"older than v0\.10\.0.*upgrade Claudie"):
            manager.discover()


def test_a_reply_past_grpcs_usual_limit_is_read():
    fake = FakeManager(NodePool())
    fake.padding = "x" * 5 * 2**20
    with fake.listening() as variables:
        assert len(Manager.from_environment(variables).discover().pools) == 1


@pytest.mark.parametrize("code", [*(code for code in Code if code is not Code.OK), None])
def test_no_error_and_no_log_line_quotes_the_manager(scene, caplog, code):
    def intercept(method, effect):
        if code:
            raise StatusError(code)
        return effect()[:-3]

    caplog.set_level(logging.DEBUG)
    scene.fake.intercept = intercept
    scene.pool.increase(1)
    scene.step()
    with pytest.raises(AdapterError) as raised:
        scene.manager.discover()
    assert "cannot read it now" in caplog.text
    assert SECRET not in caplog.text + "".join(traceback.format_exception(raised.value))


def a_client(fake, clock):
    return Client(read_settings(fake.environment()), fake, clock=clock)


def test_what_is_kept_of_a_reply_prints_no_secret():
    assert SECRET not in repr(a_client(FakeManager(NodePool(target=1)), Clock()).cluster())


def test_pools_share_one_reply_for_ten_seconds_while_nothing_changes():
    fake, clock = FakeManager(NodePool()), Clock()
    client = a_client(fake, clock)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: client.cluster(), range(50)))
    assert len(fake.calls) == 1
    clock.now += 9
    client.cluster()
    assert len(fake.calls) == 1
    clock.now += 1
    client.cluster()
    assert len(fake.calls) == 2


def test_a_reply_begun_before_a_write_holds_up_no_write_and_is_not_served_after_it():
    fake, answered, released = FakeManager(pool := NodePool()), threading.Event(), threading.Event()
    client = a_client(fake, Clock())

    def intercept(method, effect):
        reply = effect()
        if method == READ:
            answered.set()
            released.wait(60)
        return reply

    fake.intercept = intercept
    with ThreadPoolExecutor(1) as threads:
        slow = threads.submit(client.cluster)
        assert answered.wait(60)
        client.set_target(pool.id, 2)
        released.set()
        assert client.cluster().pools[pool.id].target_size == 2
        assert slow.result().pools[pool.id].target_size == 0


@pytest.fixture
def resolve(monkeypatch, tmp_path):
    def resolve(*pools, config=""):
        (path := tmp_path / "config.yaml").write_text(
            f"apiVersion: autoscaler-adapter/v1\nkind: Config\n{config}"
        )
        fake = FakeManager(*pools)
        fake.kubeconfig = ""
        with fake.listening() as variables:
            for name, value in variables.items():
                monkeypatch.setenv(name, value)
            return PoolResolver(Sources(files=(str(path),), offline=True)).resolve()

    return resolve


def test_a_template_has_what_the_old_adapters_lacked(resolve):
    fields = {"labels": {"Example.com/Team_A": "ML"}, "annotations": {"a/b": "c"}, "spot": True}
    (pool,) = resolve(NodePool(**fields, taints=[("gpu", "yes", "NoExecute")])).pools
    node = pool.template
    assert not [key for key in node.labels if "~" in key]
    assert (node.labels["example.com/team-a"], node.labels["claudie.io/nodepool"]) == ("ml", "gpu-y1lzsl0")
    assert {HOSTNAME_LABEL, GPU_LABEL, "kubernetes.io/arch"} <= node.labels.keys()
    assert node.annotations["a/b"] == "c"
    assert set(node.taints) == {Taint("gpu", "yes", "NoExecute"), Taint("claudie.io/spot", "true")}
    assert (node.capacity["cpu"], node.capacity[GPU]) == (4000, 1)
    assert node.allocatable["memory"] < 16 * GIB
    assert "ephemeral-storage" in node.allocatable
    assert "storage" not in node.allocatable


def test_a_flexible_shape_takes_its_size_from_the_machine_spec(resolve):
    (pool,) = resolve(NodePool(cloud="oci", server_type="VM.Standard.E4.Flex", machine=(3, 48))).pools
    assert pool.template.capacity["cpu"] == 6000
    assert 44 * GIB < pool.template.capacity["memory"] <= 48 * GIB


def test_an_unknown_type_is_an_error_for_its_pool_alone_until_config_sizes_it_by_its_plain_name(resolve):
    pools = NodePool(), NodePool("odd-a1b2c3d", cloud="verda", server_type="CPU.odd")
    resolution = resolve(*pools)
    assert [pool.id for pool in resolution.pools] == ["gpu-y1lzsl0"]
    assert "pools.odd" in str(resolution.errors[0])
    resolution = resolve(*pools, config="pools: {odd: {vcpus: 4, memoryMiB: 16384, gpu: {count: 0}}}")
    assert [(pool.id, pool.backend.type) for pool in resolution.pools] == [
        ("gpu-y1lzsl0", "claudie"),
        ("odd-a1b2c3d", "claudie"),
    ]


@pytest.mark.parametrize(
    ("cloud", "server_type", "vcpus", "cards"),
    [
        ("exoscale", "gpu3.medium", 24, 2),
        ("verda", "1H100.80S.32V", 32, 1),
        ("cloudrift", "rtx49-7-50-500-nr.1", 7, 1),
        ("ovh", "l4-180", 45, 2),
    ],
)
def test_a_pool_on_a_smaller_cloud_needs_no_machine_spec(resolve, cloud, server_type, vcpus, cards):
    (pool,) = resolve(NodePool(cloud=cloud, server_type=server_type)).pools
    assert (pool.template.capacity["cpu"], pool.gpus.count) == (vcpus * 1000, cards)
