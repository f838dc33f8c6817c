name: pi-reconciler
description: Validate a pi profile, show what a pull request will change, or prove it against real pi.

inputs:
  command:
    description: "`validate`, `plan`, `verify`, or for a project `check`, which fails unless its .pi matches the profile."
    default: validate
  profile:
    description: The profile. Several files, one a line, are its layers, weakest first.
    default: pi.yaml
  project:
    description: "Refuse a profile without `scope: project`. `check` always does."
    default: "false"
  profiles:
    description: >-
      Several profiles, one a line, in place of `profile`. Spaces separate the layers of one, and a glob in its last
      layer stands for one profile for each file, as in `pi.yaml roles/*.yaml`.
  against:
    description: >-
      For `plan`, the git ref to compare with. By default the commit that the pull request was merged onto, else the
      previous commit.
  host:
    description: Match overlays against this host name.
  user:
    description: Match overlays against this login name.
  os:
    description: Match overlays against this system, `linux` or `darwin`.
  strict:
    description: For `validate`, `plan` and `check`, fail on warnings and skips that `allow` does not list.
    default: "false"
  locked:
    description: Fail unless pi.lock pins all that floats.
    default: "false"
  pi-version:
    description: For `verify`, a release of pi to try in place of the pinned one.
  comment:
    description: For `plan`, keep one comment on the pull request up to date. Needs write access to pull requests.
    default: "true"
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}
  python:
    description: A Python of 3.11 or later to install the tool with.
    default: python3

outputs:
  plan-file:
    description: For `plan`, the path of the plan as Markdown.
    value: ${{ steps.run.outputs.plan-file }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"

    - id: run
      shell: bash
      env:
        RECONCILE: ${{ steps.install.outputs.bin }}/reconcile
        COMMAND: ${{ inputs.command }}
        PROFILE: ${{ inputs.profile }}
        PROJECT: ${{ inputs.project }}
        PROFILES: ${{ inputs.profiles }}
        AGAINST: ${{ inputs.against }}
        PULL_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_BASE_BRANCH: ${{ github.event.pull_request.base.ref }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        MACHINE_USER: ${{ inputs.user }}
        MACHINE_HOST: ${{ inputs.host }}
        MACHINE_OS: ${{ inputs.os }}
        STRICT: ${{ inputs.strict }}
        LOCKED: ${{ inputs.locked }}
        PI_VERSION: ${{ inputs.pi-version }}
      run: bash "$GITHUB_ACTION_PATH/action/run.sh"

    # Also after a failed plan, so that an earlier, good one does not stay on the pull request.
    - id: comment
      if: ${{ !cancelled() && steps.run.outputs.plan-file && inputs.comment == 'true' && github.event.pull_request.number }}
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.bin }}/python
        PLAN_FILE: ${{ steps.run.outputs.plan-file }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        SUBJECT: ${{ inputs.profiles || inputs.profile }} ${{ inputs.host }} ${{ inputs.user }} ${{ inputs.os }}
        TOKEN: ${{ inputs.token }}
      run: '"$PYTHON" -I "$GITHUB_ACTION_PATH/action/comment.py"'
