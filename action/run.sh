#!/usr/bin/env bash
# Run one command. The action's inputs arrive as variables, and each becomes at most one argument a line.
set -euo pipefail

refuse() {
  echo "::error title=pi-reconciler::$1"
  exit 2
}

switch() {
  case "$2" in
    true) arguments+=("--$1") ;;
    false) ;;
    *) refuse "the input '$1' is true or false" ;;
  esac
}

# The runner would obey a line of a plan that looks like a workflow command.
print_as_text() {
  pause=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
  printf '::stop-commands::%s\n%s\n::%s::\n' "$pause" "$1" "$pause"
}

arguments=()
while read -r file; do
  if [ -n "$file" ]; then arguments+=("--file=$file"); fi
done <<<"$PROFILE"
if [ ${#arguments[@]} = 0 ]; then refuse "the input 'profile' is empty"; fi
if [ -n "$MACHINE_HOST" ]; then arguments+=("--host=$MACHINE_HOST"); fi
if [ -n "$MACHINE_OS" ]; then arguments+=("--os=$MACHINE_OS"); fi
switch project "$PROJECT"
switch strict "$STRICT"
switch locked "$LOCKED"
if [ -n "$PI_VERSION" ]; then arguments+=("--pi=$PI_VERSION"); fi

case "$COMMAND" in
  validate | verify)
    exec "$RECONCILE" "$COMMAND" "${arguments[@]}"
    ;;
  check)
    status=0
    plan=$("$RECONCILE" --project --check "${arguments[@]}") || status=$?
    print_as_text "$plan"
    exit "$status"
    ;;
  plan)
    if [ -z "$AGAINST" ]; then refuse "the input 'against' is empty"; fi
    plan=$(mktemp "$RUNNER_TEMP/plan.XXXXXX")
    status=0
    "$RECONCILE" --dry-run "--against=$AGAINST" --format=markdown "${arguments[@]}" >"$plan" || status=$?
    if [ -s "$plan" ]; then
      cat "$plan" >>"$GITHUB_STEP_SUMMARY"
      echo "plan-file=$plan" >>"$GITHUB_OUTPUT"
      print_as_text "$(cat "$plan")"
    fi
    exit "$status"
    ;;
  *)
    refuse "the input 'command' is validate, plan, check or verify"
    ;;
esac
