# Each variant's signup rate, from separate view and signup events. See docs/how-to/ab-test.md.
state: ab-test.db
emit: none
models:
  signups:
    family: beta
    key: variant
    trial_when: {event: view}
    success_when: {event: signup}
