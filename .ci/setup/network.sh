# shellcheck shell=bash
# A browser for the web UI, with the sandbox that it needs without user namespaces, and the HTTP clients that are tried against the proxy.
debian chromium chromium-sandbox python3-httpx python3-pip python3-requests
