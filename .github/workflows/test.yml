name: Test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      # The cluster and the Docker engine of the tests need root.
      - run: sudo env "HOME=$HOME" "PATH=$PATH" .ci/run
