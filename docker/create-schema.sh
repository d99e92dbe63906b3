#!/bin/sh
# Creates or upgrades Temporal's two databases. Each step leaves alone what is there already.
set -eu

prepare() {
    database=$1 migrations=/etc/temporal/schema/postgresql/v12/$2/versioned
    set -- temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db "$database"
    "$@" create
    "$@" setup-schema -v 0.0
    "$@" update-schema -d "$migrations"
}

prepare temporal temporal
prepare temporal_visibility visibility
