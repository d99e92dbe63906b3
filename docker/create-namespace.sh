#!/bin/sh
# Creates the namespace $TEMPORAL_NAMESPACE, and waits until every part of the server knows it.
set -eu

retry() {
    for _ in $(seq 60); do
        "$@" >/dev/null 2>&1 && return
        sleep 1
    done
    "$@"
}

create() {
    temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" ||
        temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 3650d
}

retry create
# Nobody bills for heartbeats here, so a lost worker may be noticed in seconds.
retry temporal operator namespace update --namespace "$TEMPORAL_NAMESPACE" --data treadle-pace=quick
retry temporal workflow count --namespace "$TEMPORAL_NAMESPACE"
