name: test

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    container:
      # Debian, because tests/tools/fetch uses its package names, and Ubuntu's Chromium is a snap.
      image: docker.io/library/rust:1.95-bookworm
      # The lab makes namespaces and mounts /proc, which Docker's defaults forbid. --init reaps killed servers.
      options: --privileged --init
      volumes:
        - /usr/local/lib/android:/unused/android
        - /usr/share/dotnet:/unused/dotnet
    env:
      MOUNTWATCH_CACHE: /var/cache/mountwatch
      # A new checkout gains little from it, and it would swell the cache.
      CARGO_INCREMENTAL: "0"
    steps:
      - name: Make room for the build by deleting the runner's SDKs
        run: find /unused -mindepth 2 -delete
      - name: Allow the lab its unprivileged user namespaces
        run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The checkout belongs to the runner's user, and tests/lint runs git as root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      # Without zstd, the cache is packed with gzip, which takes minutes.
      - run: apt-get -q update && apt-get -q install --yes --no-install-recommends zstd
      # Debian 12's is 18, and tests/web is written for 20.
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: |
            ${{ env.MOUNTWATCH_CACHE }}
            /usr/local/cargo/registry
          key: test-1.95-bookworm-${{ hashFiles('Cargo.lock', 'Cargo.toml', 'tests/tools/*') }}
          restore-keys: test-1.95-bookworm-
      - run: .ci/run
