"""Each way to sign in, through azure-identity, against a token service and a metadata service on loopback."""

import json
import ssl
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from adapter_providers.azure.api import Api
from adapter_providers.azure.settings import FILE_VARIABLE, Settings, settings_of
from autoscaler_adapter.errors import DeniedError, RefusedError, TransientError
from autoscaler_adapter.model.pool import Account
from tests.contract.harness import Clock, Faults
from tests.support.azure_server import Handler, serving_azure
from tests.support.fake_azure import GROUP, SUBSCRIPTION, FakeAzure
from tests.support.pki import Authority

SECRET = "s3cret-value"
PRINCIPAL = {"ARM_TENANT_ID": "tenant", "ARM_CLIENT_ID": "client"}
MANAGED = {"ARM_USE_MANAGED_IDENTITY_EXTENSION": "true"}


class SignInHandler(Handler):
    def do_GET(self):
        url, cloud = urlsplit(self.path), self.server.azure
        if url.path.endswith("openid-configuration"):
            base = f"{self.server.url}/tenant"
            endpoints = {"authorization_endpoint": f"{base}/authorize", "token_endpoint": f"{base}/token"}
            self.reply(200, endpoints | {"issuer": f"{base}/v2.0"})
        elif url.path.endswith("/token"):
            form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            cloud.asked = {"path": url.path} | dict(parse_qsl(form or url.query))
            if cloud.token_reply:
                self.reply(*cloud.token_reply)
        elif url.path == "/metadata/instance/compute/subscriptionId" and self.headers["Metadata"]:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(SUBSCRIPTION.encode())
        elif self.headers["Authorization"] == "Bearer granted":
            super().do_GET()
        else:
            self.reply(401, {})

    do_POST = do_GET


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    """Its `sign_in` sets variables, lists the scale sets, and returns what the token service was asked."""
    cloud, authority = FakeAzure(Clock()), Authority(tmp_path)
    cloud.add("gpu")
    cloud.token_reply = 200, {"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue("server"))

    def sign_in(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        assert [each["name"] for each in Api(settings_of(Account("azure"))).scale_sets(GROUP)] == ["gpu"]
        return cloud.asked

    with ExitStack() as stack:
        metadata = stack.enter_context(serving_azure(cloud, Faults(), monkeypatch, SignInHandler))
        server = stack.enter_context(serving_azure(cloud, Faults(), monkeypatch, SignInHandler, tls))
        monkeypatch.setenv("AZURE_POD_IDENTITY_AUTHORITY_HOST", metadata.url)
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", server.url)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.certificate))
        cloud.sign_in = sign_in
        yield cloud


@pytest.mark.parametrize(
    ("name", "scope"),
    [("", "management.azure.com"), ("AzureChinaCloud", "management.chinacloudapi.cn")],
)
def test_a_service_principals_secret(cloud, name, scope):
    asked = cloud.sign_in(**PRINCIPAL, ARM_CLIENT_SECRET=f"{SECRET}\n", ARM_CLOUD=name)
    assert (asked["client_id"], asked["client_secret"]) == ("client", SECRET)
    assert asked["scope"] == f"https://{scope}/.default"


def test_a_service_principals_certificate(cloud, tmp_path):
    key, name, now = (
        rsa.generate_private_key(65537, 2048),
        x509.Name.from_rfc4514_string("CN=client"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    certificate, locked = (
        builder.sign(key, hashes.SHA256()),
        serialization.BestAvailableEncryption(SECRET.encode()),
    )
    path = tmp_path / "client.pfx"
    path.write_bytes(pkcs12.serialize_key_and_certificates(b"client", key, certificate, None, locked))
    variables = PRINCIPAL | {"ARM_CLIENT_CERT_PATH": path}
    with pytest.raises(DeniedError, match="ARM_CLIENT_CERT_PASSWORD"):
        cloud.sign_in(**variables, ARM_CLIENT_CERT_PASSWORD="wrong")
    assert cloud.sign_in(**variables, ARM_CLIENT_CERT_PASSWORD=SECRET)["client_assertion"].count(".") == 2


def test_workload_identity_beats_the_other_ways(cloud, tmp_path):
    (path := tmp_path / "token").write_text("projected")
    others = PRINCIPAL | MANAGED | {"ARM_CLIENT_SECRET": SECRET}
    asked = cloud.sign_in(**others, AZURE_CLIENT_ID="federated", AZURE_FEDERATED_TOKEN_FILE=path)
    assert (asked["client_id"], asked["client_assertion"]) == ("federated", "projected")


@pytest.mark.parametrize(
    ("identity", "parameter"), [("", None), ("1234", "client_id"), ("/subscriptions/s/mine", "msi_res_id")]
)
def test_a_managed_identity_also_finds_its_subscription(cloud, identity, parameter):
    asked = cloud.sign_in(**MANAGED, ARM_USER_ASSIGNED_IDENTITY_ID=identity, ARM_SUBSCRIPTION_ID="")
    assert asked["path"] == "/metadata/identity/oauth2/token"
    assert {key: asked[key] for key in asked.keys() & {"client_id", "msi_res_id"}} == (
        {parameter: identity} if identity else {}
    )


@pytest.mark.parametrize(
    ("reply", "kind"),
    [((401, {"error": "invalid_client"}), DeniedError), ((503, {}), TransientError), (None, TransientError)],
)
def test_a_wrong_secret_is_denied_and_an_outage_is_tried_again(cloud, caplog, reply, kind):
    cloud.token_reply = reply
    with pytest.raises(kind) as raised:
        cloud.sign_in(**PRINCIPAL, ARM_CLIENT_SECRET=SECRET)
    assert SECRET not in f"{raised.value} {caplog.text}"


@pytest.mark.parametrize(
    ("variables", "fix"),
    [
        ({"ARM_SUBSCRIPTION_ID": ""}, "set ARM_SUBSCRIPTION_ID"),
        ({"ARM_CLIENT_SECRET": SECRET}, "set ARM_TENANT_ID"),
        ({"ARM_CLOUD": "AzureStackCloud"}, "set ARM_CLOUD"),
        ({"ARM_USE_MANAGED_IDENTITY_EXTENSION": "yes"}, "EXTENSION is neither true nor false"),
        (PRINCIPAL | {"ARM_USE_WORKLOAD_IDENTITY_EXTENSION": "true"}, "AZURE_FEDERATED_TOKEN_FILE"),
        ({FILE_VARIABLE: "/nonexistent/azure.json"}, f"No such file.*{FILE_VARIABLE}"),
        ({FILE_VARIABLE: __file__}, "not a JSON object"),
    ],
)
def test_a_wrong_setting_is_named(cloud, variables, fix):
    with pytest.raises(RefusedError, match=fix):
        cloud.sign_in(**variables)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_variables_beat_the_cloud_config_and_a_pools_secret_beats_both(monkeypatch, tmp_path, encoding):
    file = {
        "SubscriptionID": "s",
        "tenantId": "t",
        "aadClientSecret": SECRET,
        "useManagedIdentityExtension": True,
    }
    (path := tmp_path / "azure.json").write_text(json.dumps(file), encoding)
    monkeypatch.setenv(FILE_VARIABLE, str(path))
    monkeypatch.setenv("ARM_TENANT_ID", "other")
    found = settings_of(Account("azure"))
    assert found == Settings("s", tenant="other", secret=SECRET, managed_identity=True)
    assert SECRET not in repr(found)
    own = {"subscriptionid": "a", "tenantid": "b", "clientid": "c", "clientsecret": "d"}
    assert settings_of(Account("azure", credentials=own)) == Settings("a", tenant="b", client="c", secret="d")
