#!/usr/bin/env bash
# usage: tools/wgpu/build.sh BUILD FOLDER
# Makes FOLDER/libingot.so.0, a libingot that runs WebGPU variants, from the core in BUILD and the wgpu-native of
# Python's `wgpu` package. With LD_LIBRARY_PATH=FOLDER, `ingot` and any other app use it.
set -euo pipefail
root=$(dirname "$0")/../..
wgpu=$("${PYTHON:-python3}" -c 'import importlib.util as u; print(u.find_spec("wgpu").submodule_search_locations[0])')
mkdir -p "$2"
cp "$wgpu/resources/libwgpu_native-release.so" "$2"
# shellcheck disable=SC2016 # the loader expands $ORIGIN
"${CC:-cc}" -std=c11 -O1 -Wall -Wextra -Wno-missing-field-initializers -D_POSIX_C_SOURCE=200809L -fPIC -shared \
  -I "$root" -I "$root/runtime/include" -isystem "$wgpu/resources" -o "$2/libingot.so.0" \
  "$root"/tools/wgpu/*.c "$root"/runtime/embedded/os/{files,posix}.c \
  -Wl,--whole-archive "$1/lib/libingot_core.a" -Wl,--no-whole-archive,-Bsymbolic,--no-undefined \
  -Wl,-soname,libingot.so.0,-rpath,'$ORIGIN' -L "$2" -lwgpu_native-release -pthread -ldl
