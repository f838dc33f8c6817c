#!/usr/bin/env bash
# Run one command on each profile. The action's inputs arrive as variables, and are never read as shell code.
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

# GitHub checks a pull request out merged onto the tip of its base branch. The event's base commit may be older than
# that tip, and a plan from there would show other people's changes too.
default_base() {
  if [ -z "$PULL_BASE" ]; then
    echo "HEAD^"
  elif merged=$(git rev-parse -q --verify "HEAD^2") && [ "$merged" = "${PULL_HEAD:-$merged}" ]; then
    git rev-parse "HEAD^1"
  else  # The workflow has checked out the branch itself.
    git merge-base "refs/remotes/origin/$PULL_BASE_BRANCH" HEAD 2>/dev/null ||
      git merge-base "$PULL_BASE" HEAD 2>/dev/null || echo "$PULL_BASE"
  fi
}

# The arguments are the layers of one profile. A failure is remembered, and the other profiles are still run.
run_on() {
  local all=("${@/#/--file=}" ${arguments[@]+"${arguments[@]}"}) printed code=0
  if [ "$COMMAND" = plan ]; then
    # comment.py cuts a long comment at this mark.
    if [ -n "$PROFILES" ]; then printf '\n<!-- profile -->\n\n    %s\n\n' "$*" >>"$plan"; fi
    "$RECONCILE" --dry-run "--against=$AGAINST" --format=markdown "${all[@]}" >>"$plan" || code=$?
  else
    if [ -n "$PROFILES" ]; then print_as_text "Profile: $*"; fi
    if [ "$COMMAND" = check ]; then
      printed=$("$RECONCILE" --project --check "${all[@]}") || code=$?
      print_as_text "$printed"
    else
      "$RECONCILE" "$COMMAND" "${all[@]}" || code=$?
    fi
  fi
  if [ "$code" -gt "$status" ]; then status=$code; fi
}

# A glob at the end of a line of `profiles` stands for one profile for each file that it matches.
run_on_line() {
  local matches file
  matches=$(compgen -G "${!#}" | LC_ALL=C sort) || matches=${!#}
  while read -r file <&4; do run_on "${@:1:$#-1}" "$file"; done 4<<<"$matches"
}

arguments=()  # The bash of macOS takes an empty array for an unset one, hence the `+` where this is used.
if [ -n "$MACHINE_HOST" ]; then arguments+=("--host=$MACHINE_HOST"); fi
if [ -n "$MACHINE_USER" ]; then arguments+=("--user=$MACHINE_USER"); fi
if [ -n "$MACHINE_OS" ]; then arguments+=("--os=$MACHINE_OS"); fi
switch project "$PROJECT"
switch strict "$STRICT"
switch locked "$LOCKED"
if [ -n "$PI_VERSION" ]; then arguments+=("--pi=$PI_VERSION"); fi

case "$COMMAND" in
  validate | check | verify) ;;
  plan)
    AGAINST=${AGAINST:-$(default_base)}
    plan=$(mktemp "$RUNNER_TEMP/plan.XXXXXX")
    ;;
  *) refuse "the input 'command' is validate, plan, check or verify" ;;
esac

status=0
if [ -n "$PROFILES" ]; then
  if [ -z "${PROFILES//[[:space:]]/}" ]; then refuse "the input 'profiles' is empty"; fi
  while read -r -a layers <&3; do
    if [ ${#layers[@]} != 0 ]; then run_on_line "${layers[@]}"; fi
  done 3<<<"$PROFILES"
else
  layers=()
  while read -r file; do
    if [ -n "$file" ]; then layers+=("$file"); fi
  done <<<"$PROFILE"
  if [ ${#layers[@]} = 0 ]; then refuse "the input 'profile' is empty"; fi
  run_on "${layers[@]}"
fi

if [ "$COMMAND" = plan ] && [ -s "$plan" ]; then
  cat "$plan" >>"$GITHUB_STEP_SUMMARY"
  echo "plan-file=$plan" >>"$GITHUB_OUTPUT"
  print_as_text "$(cat "$plan")"
fi
exit "$status"
