"""Real Apache Kafka brokers on loopback. `python -m testbed.kafka.broker` keeps one running."""

import hashlib
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from streamer.jit.cache import cache_folder

USER, PASSWORD = "alice", "correct-horse-battery"
# Short runs on few cores: start quickly, and spend little on compiling and collecting.
QUICK_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")

POM = Path(__file__).with_name("pom.xml")
LISTENERS = ("controller", "plain", "tls", "sasl")

PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{plain},CONTROLLER://127.0.0.1:{controller}
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=33554432
log.index.size.max.bytes=1048576
"""
SECURITY = """
listeners=PLAINTEXT://127.0.0.1:{plain},SSL://127.0.0.1:{tls},SASL_SSL://127.0.0.1:{sasl},\
CONTROLLER://127.0.0.1:{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PKCS12
ssl.keystore.location={folder}/broker.p12
ssl.keystore.password={password}
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
"""


def missing_tools():
    return [tool for tool in ("java", "javac", "keytool", "mvn") if not shutil.which(tool)]


def class_path(pom):
    """Have Maven fetch a project's jars, once."""
    folder = cache_folder() / f"jars-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not (folder / "complete").exists():
        target = f"-DoutputDirectory={folder}"
        run("mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", target)
        (folder / "complete").touch()
    return f"{folder}/*"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


class Broker:
    """One node, which is its own controller unless `properties` say otherwise.

    Of two lines for one property, the later counts. A value may name a port, as in `{plain}`.
    """

    def __init__(self, folder, jvm=QUICK_JVM, properties=None, secure=True, ports=None, pom=POM):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        ports = dict(zip(LISTENERS, ports or free_ports(len(LISTENERS)), strict=True))
        self.address = f"127.0.0.1:{ports['plain']}"
        self.tls_address = f"127.0.0.1:{ports['tls']}"
        self.sasl_address = f"127.0.0.1:{ports['sasl']}"
        self.certificate = self.folder / "broker.pem"
        self._java = ["java", *jvm, "-cp", f"{class_path(pom)}:{self.folder}"]  # and any plug-ins
        self._properties = self.folder / "server.properties"
        text = PROPERTIES + SECURITY * secure
        text += "".join(f"{name}={value}\n" for name, value in (properties or {}).items())
        self._properties.write_text(
            text.format(folder=self.folder, user=USER, password=PASSWORD, **ports)
        )
        if secure:
            self._make_certificate()
        self._format_storage(secure)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop(signal.SIGKILL)

    def start(self):
        self.launch()
        self.await_start()

    def launch(self):
        with (self.folder / "broker.log").open("w") as output:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def await_start(self):
        log, deadline = self.folder / "broker.log", time.monotonic() + 180
        while "Kafka Server started" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise RuntimeError(f"the broker did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait()

    def _make_certificate(self):
        store = ("-keystore", self.folder / "broker.p12", "-storepass", PASSWORD, "-alias", "it")
        subject = ("-dname", "CN=broker", "-ext", "san=ip:127.0.0.1")
        run("keytool", "-genkeypair", "-keyalg", "EC", *subject, *store)
        run("keytool", "-exportcert", "-rfc", "-file", self.certificate, *store)

    def _format_storage(self, secure):
        users = [f"-SSCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        cluster = ("-t", "c3RyZWFtZXItdGVzdGluZw", "-c", self._properties)
        run(*self._java, "kafka.tools.StorageTool", "format", *cluster, *users * secure)


def _loaded_classes():
    """Return an archive of the classes that a broker loads, which halves the work of a start."""
    archive = Path(class_path(POM)).with_name("broker.jsa")
    if not archive.exists():
        with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
            jvm = (*QUICK_JVM, f"-XX:ArchiveClassesAtExit={folder}/classes")
            with Broker(folder, jvm, secure=False) as broker:
                broker.stop()
            Path(folder, "classes").replace(archive)
    return archive


class ThreeBrokers:
    """Kafka as production runs it: three copies of everything, and any one node may fail."""

    def __init__(self, folder):
        step, free = len(LISTENERS), free_ports(3 * len(LISTENERS))
        ports = {number: free[(number - 1) * step : number * step] for number in (1, 2, 3)}
        voters = ",".join(f"{number}@127.0.0.1:{its[0]}" for number, its in ports.items())
        shared = {
            "controller.quorum.voters": voters,
            "default.replication.factor": 3,
            "min.insync.replicas": 2,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
            "auto.leader.rebalance.enable": "false",
            "replica.fetch.backoff.ms": 100,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
        }
        jvm = (*QUICK_JVM, "-Xmx256m", f"-XX:SharedArchiveFile={_loaded_classes()}")

        def make(number):
            properties = shared | {"node.id": number}
            return Broker(Path(folder, f"broker-{number}"), jvm, properties, False, ports[number])

        with ThreadPoolExecutor() as threads:
            self.nodes = dict(zip(ports, threads.map(make, ports), strict=True))
        self.address = ",".join(node.address for node in self.nodes.values())

    def __enter__(self):
        with ExitStack() as stack:
            for node in self.nodes.values():
                node.launch()
                stack.push(node)
            for node in self.nodes.values():
                node.await_start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        print(f"export STREAMER_TEST_KAFKA={broker.address}  # logs in {folder}", flush=True)
        with suppress(KeyboardInterrupt):
            broker.process.wait()
