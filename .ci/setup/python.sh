# shellcheck shell=bash
# Debian's Python is one that every user can reach. The venv has the linters and the official MCP client.
debian python3 python3-venv
debian "lib$(basename "$(readlink -f /usr/bin/python3)")-testsuite"
[ -x "$CACHE/venv/bin/pip" ] || /usr/bin/python3 -m venv "$CACHE/venv"
"$CACHE/venv/bin/pip" install --quiet --requirement .ci/requirements.txt
ln -sf "$CACHE/venv/bin/"{mypy,ruff} "$CACHE/bin/"
export HEIMDALL_TEST_SDK_PYTHON=$CACHE/venv/bin/python
# Real libraries for the tests of pictures and templates, apart from the interpreter that the other tests use.
[ -x "$CACHE/science/bin/pip" ] || /usr/bin/python3 -m venv "$CACHE/science"
"$CACHE/science/bin/pip" install --quiet --only-binary :all: pandas seaborn uv
export HEIMDALL_TEST_SCIENCE_PYTHON=$CACHE/science/bin/python HEIMDALL_TEST_UV=$CACHE/science/bin/uv
