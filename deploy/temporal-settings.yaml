# Temporal's dynamic configuration, with the tuning that Corral gives its embedded server.

# By default a shard looks for new tasks only 20 times a second. A workflow stays in one shard, and
# would wait for that twice for each of its activities.
history.transferProcessorMaxPollRPS:
  - value: 500

# Workflows take turns by their fairness keys. Without it, a tenant's flow or bulk run waits behind
# all of another's.
matching.enableFairness:
  - value: true
