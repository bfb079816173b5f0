"""Keeps Ray to this machine. It has no public settings for that, so this reaches into it."""

import os
from typing import Any
from unittest.mock import patch


def start_local(**arguments: Any) -> None:
    """`ray.init(**arguments)` for a new cluster that listens only on loopback and contacts no host.

    Ray's own default listens on every interface, where whoever reaches it can run code.
    """
    import ray
    from ray._private import node, ray_constants

    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # for good: Ray Data reads it for each job
    # The default gives Serve's proxy 15 seconds to start, which a busy machine can exceed.
    os.environ.setdefault("RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S", "20")
    with (
        # Ray's switch for loopback, which this process has read already.
        patch.dict(os.environ, {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # With no dashboard and no statistics, all that this server still does is to ask the
        # metadata addresses of three clouds where it is. No setting turns that off.
        patch.object(node.Node, "start_api_server"),
    ):
        ray.init("local", include_dashboard=False, **arguments)


def confine_replica() -> None:
    """Call it as a replica of Serve starts. On a local cluster, it then listens only on loopback.

    Serve opens a port for pickled calls on every interface, whatever its cluster listens on.
    """
    import ray
    from ray.serve._private import replica

    address = ray.util.get_node_ip_address()
    if address not in ("127.0.0.1", "::1"):
        return
    add_port = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, f"{in_url(address)}:0")


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host
