"""Print made-up charges on 3,000 cards. Three, marked `stolen`, are 100 times the card's usual."""

import json
import random

STOLEN = {18_000, 23_000, 28_000}

draw = random.Random(1)
usual = {f"card-{number:04}": draw.lognormvariate(3.3, 1) for number in range(3000)}
cards = list(usual)
for charge in range(30_000):
    card = draw.choice(cards)
    times_usual = 100 if charge in STOLEN else draw.lognormvariate(0, 0.5)
    amount = round(usual[card] * times_usual, 2)
    print(json.dumps({"card": card, "amount": amount, "stolen": charge in STOLEN}))
