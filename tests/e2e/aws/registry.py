"""As much of a container registry as a push needs."""
# mypy: disable-error-code="import-not-found"

import hashlib
from typing import Any

from werkzeug.wrappers import Response


class Registry:
    def __init__(self) -> None:
        self.manifests: list[str] = []
        self.sizes: dict[str, int] = {}
        self.uploaded: dict[str, int] = {}

    def serve(self, request: Any) -> Any:
        body, path = request.get_data(), request.path
        if not request.authorization or request.authorization.username != "AWS":
            return Response(status=401, headers={"WWW-Authenticate": 'Basic realm="ecr"'})
        if request.method in ("GET", "HEAD"):
            size = self.sizes.get(path.rsplit("/", 1)[-1])
            return Response(bytes(size or 0), 200 if path == "/v2/" or size else 404)
        if "/manifests/" in path:
            self.manifests.append(path)
            return Response(status=201, headers={"Docker-Content-Digest": digest(body)})
        path += f"{len(self.uploaded)}" if request.method == "POST" else ""
        size = self.uploaded[path] = self.uploaded.get(path, 0) + len(body)
        if request.method == "PUT":
            self.sizes[request.args["digest"]] = size
            return Response(status=201, headers={"Docker-Content-Digest": request.args["digest"]})
        return Response(status=202, headers={"Location": path, "Range": f"0-{max(size - 1, 0)}"})


def digest(body: bytes) -> str:
    return f"sha256:{hashlib.sha256(body).hexdigest()}"
