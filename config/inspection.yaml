# Pass, scrap or retest each part, whichever costs least. See docs/how-to/classify-by-cost.md.
state: inspection.db
keep: [serial]
models:
  quality:
    family: classifier
    key: []
    value: [vibration, temperature]
    label: verdict
    loss:  # what the part is: {what we choose: cost}
      faulty: {good: 200, faulty: 0, retest: 4}
      good: {good: 0, faulty: 10, retest: 4}
