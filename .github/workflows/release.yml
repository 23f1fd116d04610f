# Publishes a tag such as v1.2.3. It pushes no image, as the agent programs in one are not ours to hand out.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/test.yml
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check the tag, and take its notes from the changelog
        run: |
          version=$(hack/version)
          [[ $GITHUB_REF_NAME == "v$version" ]] || { echo "::error::The tag must be v$version."; exit 1; }
          awk -v version="$version" '/^## / { ours = $2 == version; next } ours' CHANGELOG.md > "$RUNNER_TEMP/notes.md"
          grep -q . "$RUNNER_TEMP/notes.md" || { echo "::error::CHANGELOG.md has nothing for $version."; exit 1; }
      - uses: ./.github/actions/setup
      # Debian 12's C library is older than the runner's, so the image's binary runs on more machines.
      - name: Build the image, and take its binary
        run: |
          docker build --tag agentflow .
          docker cp "$(docker create agentflow):/usr/local/bin/agentflow" "$RUNNER_TEMP/agentflow"
      - run: sudo env "HOME=$HOME" "PATH=$PATH" "AGENTFLOW=$RUNNER_TEMP/agentflow" hack/release
      - run: sudo env "HOME=$HOME" "PATH=$PATH" hack/test-install archive wheel chart
      - run: mkdir release && cp -r target/dist "$RUNNER_TEMP/notes.md" release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release
          if-no-files-found: error
  # The only job that may write, and it runs nothing from the repository.
  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --notes-file notes.md dist/*
