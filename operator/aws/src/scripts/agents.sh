# Runs as root, with npm's packages as its arguments.
set -e
echo "installing $*"
for tool in git python3; do command -v $tool >/dev/null || add_packages $tool; done
if ! { command -v npm && node -e 'process.exit(parseInt(process.versions.node) < 25 ? 1 : 0)'; } >/dev/null 2>&1; then
    if command -v apk >/dev/null; then
        add_packages nodejs npm
    else
        command -v curl >/dev/null || add_packages curl
        atomic=libatomic
        if command -v apt-get >/dev/null; then atomic=libatomic1; fi
        add_packages ca-certificates tar gzip $atomic
        processor=$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
        curl -fsSL --retry 3 "https://nodejs.org/dist/v$node/node-v$node-linux-$processor.tar.gz" |
            tar -xz -C /usr/local --strip-components 1 --no-same-owner
    fi
fi
PATH=/usr/local/bin:$PATH npm install --global --prefix /usr/local --no-audit --no-fund --loglevel=error "$@"
