"""Remove the containers of a lease owner. The watchdog runs this when the driver has died.

A running container ends by itself then. This is for one that was created and not yet started.
"""

import contextlib
import sys
import time

import docker
import docker.errors

if __name__ == "__main__":
    api = docker.from_env(timeout=30).api
    ours = {"label": [f"agentcompass.owner={sys.argv[1]}", "agentcompass.keep=false"]}
    for pause in (0, 1.5):  # A create may still have been on its way.
        time.sleep(pause)
        for container in api.containers(all=True, filters=ours):
            with contextlib.suppress(docker.errors.APIError):
                api.remove_container(container, v=True, force=True)
