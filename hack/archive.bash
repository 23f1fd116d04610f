# shellcheck shell=bash
# Sourced by the scripts that make container images without a registry.

# write_archive OUT.tar TAG CONFIG DIRECTORY LAYER...
# Writes what `ctr images import` and `docker load` read. CONFIG is the image's runtime settings as JSON. The
# layers are tar files in DIRECTORY, lowest first.
write_archive() {
    local out=$1 tag=$2 config=$3 directory=$4 layer digests='' names=''
    shift 4
    for layer; do
        digests+="${digests:+,}\"sha256:$(sha256sum <"$directory/$layer" | cut -c1-64)\""
        names+="${names:+,}\"$layer\""
    done
    printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":[%s]}}' \
        "$(dpkg --print-architecture)" "$config" "$digests" >"$directory/config.json"
    printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":[%s]}]' "$tag" "$names" \
        >"$directory/manifest.json"
    tar -C "$directory" -c manifest.json config.json "$@" >"$out"
}
