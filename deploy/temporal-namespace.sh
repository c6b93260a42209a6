#!/bin/sh
# Makes TEMPORAL_NAMESPACE if it is missing, and waits until it can be used. The server opens its
# port before it serves, and learns of a new namespace some seconds late.
set -eu

for _ in $(seq 120); do
    if temporal workflow count --namespace "$TEMPORAL_NAMESPACE"; then
        exit 0
    fi
    temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention "$RETENTION" ||
        true
    sleep 1
done
echo "The namespace $TEMPORAL_NAMESPACE at $TEMPORAL_ADDRESS is still not usable." >&2
exit 1
