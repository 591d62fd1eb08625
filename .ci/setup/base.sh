# shellcheck shell=bash
# The check's own tools, and the host programs that the tests run inside jobs.
debian build-essential curl git jq rsync shellcheck sqlite3 util-linux
conda cargo-deny cargo-deny=0.19
ln -sf "$CACHE/conda/cargo-deny/bin/cargo-deny" "$CACHE/bin/"
