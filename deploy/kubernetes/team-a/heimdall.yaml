server: { log_format: json }
# Kubernetes kills the whole pod when it passes its memory limit, so the jobs together must stay below that.
limits: { memory: 768MiB, sessions: 2 }
http:
  hosts: [team-a.mcp.example.com]
  limits: { jobs: 3 }
  tenants:
    - { name: team-a, token_file: token }
