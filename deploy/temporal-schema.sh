#!/bin/sh
# Makes or upgrades Temporal's tables. It changes nothing where they are up to date.
set -eu

upgrade() {
    export SQL_DATABASE="$1"
    temporal-sql-tool setup-schema --version 0.0
    temporal-sql-tool update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

upgrade temporal temporal
upgrade temporal_visibility visibility
