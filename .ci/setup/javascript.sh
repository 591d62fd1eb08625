# shellcheck shell=bash
# Bun, the linters and the official MCP clients. The sources are copied beneath $CACHE, so tsc finds these types.
cp .ci/package.json "$CACHE/"
npm install --prefix "$CACHE" --no-audit --no-fund --loglevel=error
PATH=$CACHE/node_modules/.bin:$PATH
export HEIMDALL_TEST_NODE_MODULES=$CACHE/node_modules
