# shellcheck shell=bash
# Sourced by the scripts that build ferry.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
build=$(realpath -m "${FERRY_BUILD_DIR:-$root/build}")

# Runs a command, and shows what it printed only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    return 1
}

# configure [CMAKE_OPTION...]
configure() {
    local generator=()
    if [[ ! -e $build/CMakeCache.txt ]] && command -v ninja >/dev/null; then
        generator=(-G Ninja)
    fi
    quietly cmake -S "$root" -B "$build" "${generator[@]}" "$@"
}

# compile TARGET
compile() {
    echo "Building in $build"
    quietly cmake --build "$build" --parallel "$(nproc)" --target "$1"
}
