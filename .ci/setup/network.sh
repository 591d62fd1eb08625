# shellcheck shell=bash
# A browser for the web UI, and the HTTP clients that are tried against the proxy.
debian chromium python3-httpx python3-pip python3-requests
