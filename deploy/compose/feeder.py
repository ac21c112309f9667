"""Send made-up web requests to Kafka: python feeder.py HOST:PORT TOPIC

For one minute in every five, /checkout fails far more often than usual.
"""

import json
import random
import sys
import time

from kafka import KafkaProducer

PER_SECOND = 200
MEDIAN_LATENCY_MS = {"/": 20, "/search": 90, "/product": 45, "/cart": 60, "/checkout": 180}


def request(chance: random.Random, incident: bool) -> dict[str, object]:
    route = chance.choice(list(MEDIAN_LATENCY_MS))
    error_rate = 0.25 if incident and route == "/checkout" else 0.01
    return {
        "ts": time.time(),
        "route": route,
        "status": 503 if chance.random() < error_rate else 200,
        "latency_ms": round(MEDIAN_LATENCY_MS[route] * chance.lognormvariate(0, 0.3), 2),
    }


def send(
    producer: KafkaProducer, topic: str, chance: random.Random, count: int, incident: bool
) -> None:
    for _ in range(count):
        event = request(chance, incident)
        producer.send(topic, json.dumps(event).encode(), key=str(event["route"]).encode())
    producer.flush()


def main(server: str, topic: str) -> None:
    producer, chance = KafkaProducer(bootstrap_servers=server), random.Random()
    began = time.monotonic()
    while True:
        minute = (time.monotonic() - began) // 60 % 5
        send(producer, topic, chance, PER_SECOND // 10, incident=minute == 2)
        time.sleep(0.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
