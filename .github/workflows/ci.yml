name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade is tried from an earlier commit.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      - uses: helm/kind-action@v1
        with:
          cluster_name: admitd
      - run: .ci/run
        env:
          KIND: admitd
