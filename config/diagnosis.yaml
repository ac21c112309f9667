# Learn how causes lead to symptoms, then ask for the cause. See docs/how-to/diagnosis.md.
state: diagnosis.db
emit: alerts
models:
  health:
    family: network
    key: service
    nodes:  # each field, and its direct causes
      deploy: []
      db_slow: []
      bad_build: [deploy]
      errors: [bad_build, db_slow]
      slow_pages: [db_slow]
