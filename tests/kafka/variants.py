"""Real brokers as people have them: old ones on ZooKeeper, and one run as a managed service."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from testbed.kafka.broker import POM, QUICK_JVM, Broker, class_path, free_ports, run
from testbed.running import until
from tests.kafka.authority import Authority

SECURITY, SASL = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
ONE_NODE = {
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 32 << 20,
}


def jars_of(version, folder):
    pom = folder / f"{version}.xml"
    pom.write_text(
        re.sub(r"(kafka_2.13</artifactId>\s*<version>)[\d.]+", rf"\g<1>{version}", POM.read_text())
    )
    return class_path(pom)


def _written(path, properties):
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


@contextmanager
def _server(jars, main, properties, ready):
    log = properties.with_suffix(".log")
    with log.open("w") as output:
        command = ["java", *QUICK_JVM, "-cp", jars, main, properties]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        until(lambda: re.search(ready, log.read_text()) or process.poll() is not None)
        assert process.poll() is None, log.read_text()[-3000:]
        yield process
    finally:
        process.kill()
        process.wait()


class OldCluster:
    """One broker and its ZooKeeper, whose data outlives a change of version."""

    def __init__(self, folder):
        self._folder = folder
        self._zookeeper_port, port = free_ports(2)
        self.address = f"127.0.0.1:{port}"

    def zookeeper(self, version):
        properties = {
            "dataDir": self._folder / "zookeeper",
            "clientPortAddress": "127.0.0.1",
            "clientPort": self._zookeeper_port,
            "admin.enableServer": "false",
        }
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        path = _written(self._folder / "zookeeper.properties", properties)
        return _server(jars_of(version, self._folder), main, path, "binding to port")

    @contextmanager
    def broker(self, version):
        properties = ONE_NODE | {
            "broker.id": 1,
            "listeners": f"PLAINTEXT://{self.address}",
            "log.dirs": self._folder / "data",
            "zookeeper.connect": f"127.0.0.1:{self._zookeeper_port}",
        }
        jars = jars_of(version, self._folder)
        path = _written(self._folder / "broker.properties", properties)
        with _server(jars, "kafka.Kafka", path, r"KafkaServer id=1\] started") as process:
            yield
            process.terminate()  # so that ZooKeeper lets the next one in at once
            process.wait()


class ManagedBroker(Broker):
    """Has ACLs on and a policy for new topics. Its plain listener is the tests' own way in."""

    def __init__(self, folder):
        plugins = Path(__file__).with_name("managed").glob("*.java")
        run("javac", "-proc:none", "-cp", class_path(POM), "-d", folder, *plugins)
        self.authority = Authority(folder)
        self.issued = self.authority.issue("issued")
        properties = {
            "create.topic.policy.class.name": "Policy",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin;User:CN=admin",
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.issued,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.file,
            "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER,AWS_MSK_IAM",
            "listeners": "PLAINTEXT://127.0.0.1:{plain},SSL://127.0.0.1:{tls},"
            "SASL_SSL://127.0.0.1:{sasl},CONTROLLER://127.0.0.1:{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,"
            "CONTROLLER:PLAINTEXT",
            f"{SASL}.plain.sasl.jaas.config": f"{SECURITY}.plain.PlainLoginModule required "
            'user_{user}="{password}";',
            f"{SASL}.aws_msk_iam.sasl.jaas.config": "IamLogin required;",
            f"{SASL}.oauthbearer.connections.max.reauth.ms": 3_600_000,
            f"{SASL}.oauthbearer.sasl.jaas.config": f"{SECURITY}.oauthbearer.OAuthBearerLoginModule"
            ' required unsecuredLoginStringClaim_sub="it" unsecuredValidatorRequiredScope="kafka";',
        }
        super().__init__(folder, properties=properties, secure=False)
