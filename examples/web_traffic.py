"""Print two hours of made-up requests. At 13:30, /checkout starts failing one in twenty."""

import json
import random
from datetime import UTC, datetime, timedelta

ERROR_RATES = {"/": 0.001, "/search": 0.01, "/cart": 0.002, "/checkout": 0.001}
START = datetime(2026, 3, 2, 12, tzinfo=UTC)
OUTAGE = START + timedelta(minutes=90)

draw = random.Random(1)
for tick in range(36_000):
    time = START + timedelta(seconds=tick // 5)
    route = draw.choice(list(ERROR_RATES))
    rate = 0.05 if route == "/checkout" and time >= OUTAGE else ERROR_RATES[route]
    status = 503 if draw.random() < rate else 200
    print(json.dumps({"ts": time.isoformat(), "route": route, "status": status}))
