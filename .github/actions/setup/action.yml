name: Set up
description: Installs what hack/tools cannot install for itself
runs:
  using: composite
  steps:
    - name: Install Rust and micromamba
      shell: bash
      run: |
        rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$rust" --profile minimal --component clippy,rustfmt
        rustup default "$rust"
        "$CONDA/bin/conda" create --yes --quiet --override-channels --channel conda-forge \
          --prefix "$RUNNER_TEMP/mamba" micromamba=2.9.0
        sudo ln -s "$RUNNER_TEMP/mamba/bin/micromamba" /usr/local/bin/
    - name: Allow user namespaces
      shell: bash
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
