#!/bin/sh
# `go vet`'s own tool, for this module's packages alone. Gathering facts from every dependency would take minutes.
for config; do :; done
case "$config" in *.cfg) grep -q '"VetxOnly": *true' "$config" && exit 0 ;; esac
exec "$VET" "$@"
