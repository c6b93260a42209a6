# Temporal's dynamic configuration, with the tuning that Corral gives its embedded server.

# By default a shard looks for new tasks only 20 times a second. A workflow stays in one shard, and
# would wait for that twice for each of its activities.
history.transferProcessorMaxPollRPS:
  - value: 500
