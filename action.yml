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
  against:
    description: For `plan`, the git ref to compare with. By default the pull request's base, else the previous commit.
    default: ${{ github.event.pull_request.base.sha || 'HEAD^' }}
  host:
    description: Match overlays against this host name.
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
        AGAINST: ${{ inputs.against }}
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
        SUBJECT: ${{ inputs.profile }} ${{ inputs.host }} ${{ inputs.os }}
        TOKEN: ${{ inputs.token }}
      run: '"$PYTHON" -I "$GITHUB_ACTION_PATH/action/comment.py"'
