#!/usr/bin/env python3
"""A hook that gives each Deployment a ConfigMap with the labels of its Namespace."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def customize(request: Json) -> Json:
    metadata = request["parent"]["metadata"]
    rules = [{"apiVersion": "v1", "resource": "namespaces", "names": [metadata["namespace"]]}]
    # The Deployment's author chooses this. The hook need not check it: Lanyard does.
    if wanted := metadata.get("annotations", {}).get("example.com/list-keys-of"):
        namespace, _, name = wanted.rpartition("/")
        rules.append(
            {"apiVersion": "v1", "resource": "secrets", "namespace": namespace, "names": [name]}
        )
    return {"relatedResources": rules}


def sync(request: Json) -> Json:
    metadata, related = request["object"]["metadata"], request["related"]
    labels = related["Namespace.v1"][metadata["namespace"]]["metadata"]["labels"]
    # A label's key may have a slash, and a ConfigMap's may not.
    data = {key.replace("/", "_"): value for key, value in labels.items()}
    for secret in related["Secret.v1"].values():
        data["secret-keys"] = ",".join(secret["keys"])
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": f"{metadata['name']}-namespace"},
        "data": data,
    }
    return {"attachments": [config_map]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = customize(request) if self.path == "/customize" else sync(request)
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9000
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
