# Copy to .github/workflows/. It expects Fencepost among your requirements, and your driver and suites
# under [tool.fencepost] in pyproject.toml.
name: conformance

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - run: pip install -r requirements.txt
      # Shards share one seed, so that together they make one whole run.
      - run: >
          fencepost check --shard ${{ matrix.shard }}/2 --seed ${{ github.run_number }}
          --junit reports/junit.xml --html reports/report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: fencepost-${{ matrix.shard }}
          include-hidden-files: true
          path: |
            reports/
            .fencepost/counterexamples/
