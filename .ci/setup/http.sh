# shellcheck shell=bash
# Checkers for the deployment files and the metrics, and a Node.js that is new enough for the conformance suite.
debian systemd
# Unpacked rather than installed, since the package would start a server.
[ -x "$CACHE/prometheus/usr/bin/promtool" ] ||
  (cd "$CACHE" && apt-get update --quiet && apt-get download prometheus && dpkg --extract prometheus_*.deb prometheus && rm prometheus_*.deb)
ln -sf "$CACHE/prometheus/usr/bin/promtool" "$CACHE/bin/"
conda http kubernetes-client=1.34 nodejs=22
ln -sf "$CACHE/conda/http/bin/kubectl" "$CACHE/bin/"
export HEIMDALL_TEST_NODE=$CACHE/conda/http/bin/node
ln -sf "$CACHE/venv/bin/kubernetes-validate" "$CACHE/bin/"
