"""Print made-up measurements of bearings. One in three was also tested, and has a `verdict`."""

import json
import random

draw = random.Random(1)
for serial in range(6000):
    faulty = draw.random() < 0.08
    part = {
        "serial": serial,
        "vibration": round(draw.gauss(3.2, 0.7) if faulty else draw.gauss(2.0, 0.4), 2),
        "temperature": round(draw.gauss(66, 5) if faulty else draw.gauss(60, 3), 1),
    }
    if draw.random() < 0.1:
        del part["temperature"]
    if serial % 3 == 0:
        part["verdict"] = "faulty" if faulty else "good"
    print(json.dumps(part))
