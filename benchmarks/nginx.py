"""nginx 1.25.1 or later in front of Temporal, for the benchmark, the tests and the chaos test."""

import os
from pathlib import Path

_CONFIG = """
    {user} daemon off; master_process off; pid nginx.pid;
    events {{ worker_connections 8192; }}
    http {{
        access_log off;
        client_max_body_size 0;  # Temporal has its own limits.
        client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
        uwsgi_temp_path tmp; scgi_temp_path tmp;
        upstream temporal {{ server {temporal}; keepalive 256; }}
        server {{ listen {address}; http2 on; location / {{ grpc_pass grpc://temporal; }} }}
    }}
"""


def configure(folder: Path, temporal: str, address: str, log: Path) -> list[str]:
    """Write the stock gRPC settings into `folder`, and return the arguments that use them."""
    user = "user root;" if os.geteuid() == 0 else ""
    config = _CONFIG.format(user=user, temporal=temporal, address=address)
    (folder / "nginx.conf").write_text(config)
    return ["-p", str(folder), "-c", "nginx.conf", "-e", str(log.resolve())]
