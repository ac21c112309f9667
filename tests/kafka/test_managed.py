"""A broker run as a managed service: ACLs, a policy for topics, OAuth, IAM and private TLS."""

import json
import os
import re
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from confluent_kafka import admin as rd

from streamer.config.kafka import KafkaSettings, OAuthSettings
from streamer.errors import ConfigError, StreamerError
from streamer.transport.kafka.clients import new_admin
from streamer.transport.kafka.topics import topic_config
from testbed.kafka.broker import PASSWORD
from testbed.kafka.helpers import Topics, wait_until
from testbed.kafka.services import TokenEndpoint, unsigned_token
from testbed.running import ROOT, running
from tests.kafka.test_cluster import Cluster, events
from tests.kafka.variants import ManagedBroker

AWS_FILES = "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"
ALICE = {"sasl_plain_username": "alice", "sasl_plain_password": PASSWORD}


@pytest.fixture(scope="module")
def managed(_java, tmp_path_factory):
    with ManagedBroker(tmp_path_factory.mktemp("managed")) as broker:
        yield broker


@pytest.fixture
def cluster(managed):
    with closing(Topics(managed.address)) as topics:
        yield Cluster(topics)


@pytest.fixture
def endpoint(managed):
    with TokenEndpoint(managed.authority.issue("endpoint")) as service:
        service.settings = {
            "token_url": f"{service.url}/token",
            "client_id": service.CLIENT,
            "client_secret": service.SECRET,
            "scope": "kafka",
            "ca_file": managed.authority.file,
        }
        yield service


@pytest.fixture(autouse=True)
def aws(monkeypatch):
    """Made-up credentials, and no other source of any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    made_up = {
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(AWS_FILES, "absent"),
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": "MADEUPKEY",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_SESSION_TOKEN": "made/up+session=",
    }
    for name, value in made_up.items():
        monkeypatch.setenv(name, value)
    return made_up


def login(managed, mechanism, **more):
    client = {"security_protocol": "SASL_SSL", "ssl_cafile": managed.authority.file}
    client |= {"sasl_mechanism": mechanism, **more}
    return {"bootstrap_servers": [managed.sasl_address], "client": client}


def connect(oauth=None, **kafka):
    new_admin(KafkaSettings(topics=["t"], oauth=oauth and OAuthSettings(**oauth), **kafka)).close()


def stored():
    return b"".join(path.read_bytes() for path in Path().glob("streamer.db*") if path.is_file())


def test_a_cluster_does_without_the_settings_that_the_service_refuses(cluster):
    cluster.send(events(50))
    assert "keep their own max.compaction.lag.ms, segment.bytes" in cluster.run().log
    assert len(cluster.predictions()) == 50
    with closing(new_admin(cluster.topics.settings("t"))) as admin:
        config = topic_config(admin, cluster.kafka["changelog_topic"])
    kept = [config[it] for it in ("cleanup.policy", "max.message.bytes", "delete.retention.ms")]
    assert kept == ["compact", "8388608", "604800000"]


def test_a_refusal_of_what_state_rests_on_gives_the_service_s_reason(cluster):
    cluster.configure({"changelog_topic": cluster.topics.name("trial")})
    expected = r"(?s)A trial has no compaction.*3 partitions and cleanup.policy=compact"
    assert re.search(expected, cluster.run(status=2).log)


def test_client_credentials_serve_a_cluster_with_one_token(managed, cluster, endpoint):
    cluster.configure(login(managed, "OAUTHBEARER") | {"oauth": endpoint.settings})
    cluster.send(events(50))
    seen = cluster.run().log.encode() + stored()
    assert len(cluster.predictions()) == 50
    (token,) = endpoint.issued
    assert token.encode() not in seen and endpoint.SECRET.encode() not in seen


@pytest.mark.parametrize("source", ["endpoint", "file"])
def test_reading_outlasts_a_token_and_an_outage_of_its_source(managed, cluster, endpoint, source):
    def supply(life):
        endpoint.life, endpoint.down = life, not life
        Path("token").write_text(f"{unsigned_token(life)}\n" if life else "")

    oauth = endpoint.settings if source == "endpoint" else {"token_file": "token"}
    unclustered = {"changelog_topic": None, "oauth": oauth}
    cluster.configure(login(managed, "OAUTHBEARER") | unclustered)
    cluster.send(events(5))
    supply(life=3600)
    cluster.run()  # compiles what it needs, which no short token would outlast
    supply(life=8)
    with running("run", "--config", "c.yaml") as daemon:
        wait_until(lambda: "reading 3 partitions" in daemon.log)
        supply(life=0)
        expired = time.monotonic() + 9
        wait_until(lambda: "using the last token" in daemon.log and time.monotonic() > expired)
        cluster.send(events(5))
        supply(life=3600)
        wait_until(lambda: len(cluster.predictions()) == 10 or daemon.process.poll())
        assert daemon.stop() == 0, daemon.log
    assert "eyJ" not in daemon.log  # as every JWT begins


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"client_secret": "hunter2"}, r"cannot get a token .* 401 \(invalid_client\)"),
        ({"scope": "other"}, r"(?s)refused the login.*insufficient_scope.*kafka.oauth"),
        ({"ca_file": None}, "cannot get a token .* certificate verify failed"),
        ({"token_url": None, "token_file": "absent"}, "token_file, absent: No such file"),
    ],
)
def test_a_failure_of_oauth_names_its_cause(managed, endpoint, change, message):
    with pytest.raises(StreamerError, match=message) as raised:
        connect(**login(managed, "OAUTHBEARER"), oauth=endpoint.settings | change)
    assert not re.search("hunter2|made.up|eyJ", str(raised.value))


def test_iam_signs_as_amazon_s_own_library_does(managed, cluster, aws):
    cluster.configure(login(managed, "AWS_MSK_IAM"))
    cluster.send(events(50))
    seen = cluster.run().log.encode() + stored()
    assert len(cluster.predictions()) == 50
    keys = [aws[f"AWS_{it}"] for it in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")]
    assert not any(key.encode() in seen for key in keys)

    sent = json.loads(re.search("signed: (.*)", (managed.folder / "broker.log").read_text())[1])
    request = AWSRequest("GET", "https://127.0.0.1/", params={"Action": "kafka-cluster:Connect"})
    request.context["timestamp"] = sent["x-amz-date"]
    signer = SigV4QueryAuth(Credentials(*keys), "kafka-cluster", "eu-west-1", expires=900)
    signer._modify_request_before_signing(request)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert sent["x-amz-signature"] == signer.signature(text, request)


@pytest.mark.parametrize(
    ("unset", "message"),
    [("AWS_DEFAULT_REGION", "set AWS_DEFAULT_REGION"), ("AWS_ACCESS_KEY_ID", "no AWS credentials")],
)
def test_what_iam_lacks_is_named(managed, monkeypatch, unset, message):
    monkeypatch.delenv(unset)
    with pytest.raises(StreamerError, match=message):
        connect(**login(managed, "AWS_MSK_IAM"))


@pytest.mark.parametrize(
    ("mechanism", "more", "message"),
    [
        ("AWS_MSK_IAM", {}, r"pip install 'streamer\[msk\]'"),
        ("GSSAPI", {}, "pip install gssapi"),
        ("OAUTHBEARER", {}, "kafka.oauth"),
        ("SCRAM-SHA-512", ALICE, "does not offer SCRAM-SHA-512"),
        ("PLAIN", ALICE | {"sasl_plain_password": 1234}, "put it in quotes"),
        ("PLAIN", ALICE | {"ssl_cafile": "absent.pem"}, "ssl_cafile, absent.pem: No such file"),
        ("PLAIN", ALICE | {"ssl_cafile": __file__}, "ssl_cafile.*must be PEM"),
        ("PLAIN", ALICE | {"ssl_keyfile": "absent.pem"}, "ssl_keyfile, absent.pem"),
    ],
)
def test_what_a_login_lacks_is_named(managed, monkeypatch, mechanism, more, message):
    for package in ("botocore", "gssapi"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ConfigError, match=message):
        connect(**login(managed, mechanism, **more))


def test_a_client_certificate_logs_in_and_a_revoked_broker_is_refused(managed):
    authority, address = managed.authority, [managed.tls_address]
    client = {
        "security_protocol": "SSL",
        "ssl_cafile": authority.file,
        "ssl_certfile": authority.issue("admin", password="hunter2"),
        "ssl_password": "hunter2",
        "ssl_crlfile": authority.revoke(authority.issue("another")),
    }
    connect(bootstrap_servers=address, client=client)
    with pytest.raises(ConfigError, match=r"ssl_certfile.*password"):
        connect(bootstrap_servers=address, client=client | {"ssl_password": None})
    client["bootstrap_timeout_ms"] = 1500
    revoked = {"ssl_crlfile": authority.revoke(managed.issued)}
    with pytest.raises(StreamerError, match="certificate revoked"):
        connect(bootstrap_servers=address, client=client | revoked)
    with pytest.raises(StreamerError, match="certificate"):
        connect(bootstrap_servers=address, client=client | {"ssl_certfile": None})


def grant(cluster, without=None, instead=None, clustered=True):
    """Give alice the rights in the manual's table, and no others."""
    kafka, kinds, patterns = cluster.kafka, rd.ResourceType, rd.ResourcePatternType
    own = kafka["changelog_topic"]
    resources = {
        "each input topic": (kinds.TOPIC, cluster.input, patterns.LITERAL),
        "the output topic": (kinds.TOPIC, cluster.output, patterns.LITERAL),
        "the dead-letter and incident topics": (
            kinds.TOPIC,
            kafka["dead_letter_topic"],
            patterns.LITERAL,
        ),
        "the group": (kinds.GROUP, kafka["group_id"], patterns.LITERAL),
        "topics prefixed `NAME`": (kinds.TOPIC, own, patterns.PREFIXED),
        "topic `NAME-repartition`": (kinds.TOPIC, f"{own}-repartition", patterns.LITERAL),
        "transactional ids prefixed `NAME-`": (
            kinds.TRANSACTIONAL_ID,
            f"{own}-",
            patterns.PREFIXED,
        ),
    }
    manual, bindings = (ROOT / "docs/kafka-security.md").read_text(), []
    for name, resource in resources.items():
        rights, mode = re.search(rf"^\| {name} \| (.*) \| (.*) \|$", manual, re.M).groups()
        for right in rights.split(", "):
            right = instead if (name, right) == without else right
            if right and (clustered or mode == "both"):
                operation = rd.AclOperation[re.sub(r"\B([A-Z])", r"_\1", right).upper()]
                allowed = ("User:alice", "*", operation, rd.AclPermissionType.ALLOW)
                bindings.append(rd.AclBinding(*resource, *allowed))
    for done in cluster.topics.admin.create_acls(bindings).values():
        done.result()


@pytest.fixture
def guarded(managed, cluster):
    """Its output topics take less than a whole batch, and dead letters are compacted."""
    small, topics = {"max.message.bytes": "20000"}, cluster.topics
    cluster.output = topics.create("small", 2, small)
    dead_letters = topics.create("dead", 1, small | {"cleanup.policy": "compact"})
    cluster.kafka |= {"output_topic": cluster.output, "dead_letter_topic": dead_letters}
    cluster.kafka |= login(managed, "PLAIN", **ALICE)
    cluster.configure()
    cluster.send([*events(1000), *[{"key": "k", "value": "bad"}] * 3])
    return cluster


@pytest.mark.parametrize("clustered", [False, True])
def test_the_manual_s_acls_are_enough(guarded, clustered):
    grant(guarded, clustered=clustered)
    guarded.configure({} if clustered else {"changelog_topic": None})
    log = guarded.run().log
    assert not re.search("refused|grant|will grow|Authorization", log)
    assert len(guarded.predictions()) == sum(it["n"] for it in guarded.export().values()) == 1000
    assert len({it.key() for it in guarded.topics.read(guarded.kafka["dead_letter_topic"])}) == 3
    assert guarded.topics.committed(guarded.input)[0] == 1003


@pytest.mark.parametrize(
    ("resource", "right", "message"),
    [
        ("each input topic", "Read", "read from Kafka.*-in'.*grant"),
        ("the output topic", "Write", "write to topic '.*-small'.*grant"),
        ("the output topic", "DescribeConfigs", "-small'.*DescribeConfigs"),
        ("the group", "Read", "Read on the group"),
        ("topics prefixed `NAME`", "Create", "create topic '.*-state'.*grant"),
        ("topics prefixed `NAME`", "Read", "read topic '.*-state.*grant"),
        ("topics prefixed `NAME`", "Write", "write to topic '.*-state.*grant"),
        ("topics prefixed `NAME`", "DescribeConfigs", "-state'.*DescribeConfigs"),
        ("transactional ids prefixed `NAME-`", "Write", "Write on the transactional ids"),
    ],
)
def test_each_missing_right_is_named(guarded, resource, right, message):
    grant(guarded, without=(resource, right), instead="Describe")
    assert re.search(message, guarded.run(status=1).log)


def test_a_topic_that_may_not_be_seen_is_not_called_missing(guarded):
    grant(guarded, without=("each input topic", "Read"))
    assert f"may not see topic {guarded.input!r}" in guarded.run(status=1).log
