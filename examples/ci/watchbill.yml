# Reports on each pull request what it would do to the fleet, and applies the change once it is merged.
# Copy this file to .github/workflows/, and report.py to .github/. docs/guides/policies-in-git.md has the rest.
name: Watchbill

on:
  pull_request:
    paths: ["fleet/**"]
  push:
    branches: [main]
    paths: ["fleet/**"]

permissions:
  contents: read
  pull-requests: write

# Merges are applied one at a time, so that an older one cannot overtake a newer one.
concurrency:
  group: watchbill-${{ github.ref }}

jobs:
  fleet:
    # A pull request from a fork gets no secrets, so it cannot reach the server.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
    environment: watchbill
    env:
      WATCHBILL_URL: ${{ vars.WATCHBILL_URL }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install watchbill
        shell: bash
        env:
          ARCHIVE: ${{ vars.WATCHBILL_ARCHIVE_URL }}
        run: |
          mkdir "$RUNNER_TEMP/watchbill"
          curl -fsSL "$ARCHIVE" | tar -xz --strip-components 1 -C "$RUNNER_TEMP/watchbill"
          echo "$RUNNER_TEMP/watchbill" >> "$GITHUB_PATH"

      - name: Report what the change would do
        if: github.event_name == 'pull_request'
        env:
          WATCHBILL_TOKEN: ${{ secrets.WATCHBILL_TOKEN }}
          GITHUB_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: python3 .github/report.py fleet --pull-request "$PULL_REQUEST"

      - name: Apply the change
        if: github.event_name == 'push'
        env:
          WATCHBILL_TOKEN: ${{ secrets.WATCHBILL_TOKEN }}
        run: watchbill apply -f fleet
