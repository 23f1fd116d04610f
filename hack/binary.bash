# shellcheck shell=bash
# Sourced by the scripts that take AGENTFLOW=PATH in place of a release build.

# Sets AGENTFLOW to the binary's absolute path, having built one if it was not set.
choose_binary() {
    if [[ -z ${AGENTFLOW:-} ]]; then
        AGENTFLOW=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && cargo build --release --locked &&
            realpath "${CARGO_TARGET_DIR:-target}/release/agentflow")
    fi
    if [[ ! -f $AGENTFLOW || ! -x $AGENTFLOW ]]; then
        echo "$0: AGENTFLOW names $AGENTFLOW, which is not a program" >&2
        exit 1
    fi
    AGENTFLOW=$(realpath "$AGENTFLOW")
    export AGENTFLOW
}
