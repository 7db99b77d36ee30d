"""`pip install`, but through uv, which is much faster and doesn't read pip's settings itself."""

import ast
import os
import subprocess
import sys

VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
}

listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
settings = dict(line.split("=", 1) for line in listed.splitlines())
environment = {"UV_INDEX_STRATEGY": "unsafe-best-match"}  # every index counts, as it does for pip
for section in ("global", "install", ":env:"):
    for key, variable in VARIABLES.items():
        if value := settings.get(f"{section}.{key}"):
            separator = "," if key == "find-links" else " "
            environment[variable] = separator.join(ast.literal_eval(value).split())
command = [sys.executable, "-m", "uv", "pip", "install", *sys.argv[1:]]
os.execve(sys.executable, command, environment | dict(os.environ))
