add_packages() {
    if command -v apt-get >/dev/null; then
        apt-get -qq update
        DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "$@"
    elif command -v apk >/dev/null; then
        apk add --quiet "$@"
    else
        "$(command -v dnf || command -v microdnf || echo yum)" install -y "$@"
    fi
}
