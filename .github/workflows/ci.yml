name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    env:
      CARGO_TARGET_DIR: ${{ github.workspace }}/target
      # Ubuntu's own Chromium is a snap, which can't open the tests' files.
      CHROMIUM: google-chrome
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - run: scripts/test servers

  package:
    # The wheel and the archive need at least the glibc that built them.
    runs-on: ubuntu-22.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: scripts/package dist
      - name: Try the wheel outside the checkout
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
          cd "$RUNNER_TEMP"
          venv/bin/tabdelta diff "$GITHUB_WORKSPACE"/testdata/orders/{old,new}.csv -k order_id --exit-zero
      - run: cargo package --workspace --exclude tabdelta-bench --exclude tabdelta-fuzz --exclude tabdelta-python --locked
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
