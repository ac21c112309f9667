# New York's 2013 flights, as `make demo` replays them.
state: flights.db
time: scheduled
keep: [flight]
models:
  late:      # the chance of arriving 15 minutes late or more, lately
    family: beta
    key: carrier
    value: arr_delay
    true_when: ">= 15"
    half_life: 90d
  air_time:  # minutes in the air
    family: normal
    key: [origin, dest]
    value: air_time
  trip:      # how departure delay and air time go together
    family: gmm
    key: [origin, dest]
    value: [dep_delay, air_time]
