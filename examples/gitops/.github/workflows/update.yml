# Replace OWNER/pi-reconciler@REF with your copy of pi-reconciler and a tag or commit of it.
# In the repository's settings, allow GitHub Actions to create pull requests.
name: pi updates

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: pi-updates

jobs:
  # Proving an update runs the new packages, so this job has no write access.
  update:
    runs-on: ubuntu-latest
    outputs:
      changed: ${{ steps.update.outputs.changed }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx install "pi-reconciler[node] @ git+https://github.com/OWNER/pi-reconciler@REF"
      - id: update
        name: Update, and keep what a real pi accepts
        run: |
          result="$RUNNER_TEMP/result"
          mkdir "$result"
          status=0
          reconcile update --latest --no-apply 2>"$RUNNER_TEMP/log" || status=$?
          cat "$RUNNER_TEMP/log" >&2
          git add --intent-to-add .
          git diff >"$result/update.patch"
          if [ -s "$result/update.patch" ]; then
            # A pull request from a workflow starts no other workflow, so it brings its own plan.
            reconcile --dry-run --against HEAD --format markdown >"$result/plan.md"
            if [ "$status" != 0 ]; then
              printf '\nHeld back:\n\n' >>"$result/plan.md"
              sed -n '/^::/d; /^error: /,$s/^/    /p' "$RUNNER_TEMP/log" >>"$result/plan.md"
            fi
            echo "changed=true" >>"$GITHUB_OUTPUT"
          fi
          # An update that was held back fails this job, and the others still get their pull request.
          exit "$status"
      - if: ${{ !cancelled() && steps.update.outputs.changed }}
        uses: actions/upload-artifact@v7
        with:
          name: update
          path: ${{ runner.temp }}/result

  propose:
    needs: update
    if: ${{ !cancelled() && needs.update.outputs.changed }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v8
        with:
          name: update
          path: ${{ runner.temp }}/result
      - id: propose
        name: Open the pull request, or bring it up to date
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          result="$RUNNER_TEMP/result"
          git switch -C pi-updates
          git apply --index "$result/update.patch"
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit -m "Update pi and its packages"
          git push --force origin pi-updates
          if [ -n "$(gh pr list --head pi-updates --state open --json number --jq '.[].number')" ]; then
            gh pr edit pi-updates --body-file "$result/plan.md"
          else
            gh pr create --head pi-updates --title "Update pi and its packages" --body-file "$result/plan.md"
          fi
