#!/bin/sh
# Make this laptop follow a config repository and push its report to a Pushgateway, from login on.
#
#   ./install-service.sh REPOSITORY PUSHGATEWAY [more options of `reconcile service install`]
set -eu

if [ $# -lt 2 ]; then
  echo "usage: $0 REPOSITORY PUSHGATEWAY [OPTION...]" >&2
  exit 2
fi
repository=$1
pushgateway=${2%/}
shift 2

# A push replaces the last one of the same instance, so each user of each machine needs a name of their own.
# It is sent as base64, since a name may hold a character that a URL cannot.
instance=$(printf %s "${INSTANCE:-$(id -un)@$(uname -n)}" | base64 | tr -d '\n' | tr '+/' '-_')
url="$pushgateway/metrics/job/pi-reconciler/instance@base64/$instance"

exec reconcile service install --heal --repo "$repository" \
  --report "curl -fsS --max-time 20 -X PUT --data-binary @- '$url'" --report-format prometheus "$@"
