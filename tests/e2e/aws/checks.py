"""What AWS checks and moto does not: a request's signature, and its fields against the service's model."""
# mypy: disable-error-code="import-not-found,import-untyped"

import functools
import re
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import get_session
from botocore.validate import ParamValidator

KEY_ID, SECRET = "AKIADUMMYDUMMYDUMMY0", "dummy-secret-of-the-tests"
HEADER = (
    r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/([\w-]+)/(\w+)/aws4_request, SignedHeaders=(.*), Signature=(\w+)"
)


@functools.cache
def model(service: str) -> Any:
    return get_session().get_service_model(service)


def check_request(request: Any, action: str, fields: dict[str, Any]) -> tuple[str, str | None]:
    """Returns the service, and the code to refuse the request with."""
    key_id, region, service, names, signature = re.findall(HEADER, request.headers["authorization"])[0]
    headers = {name: request.headers[name] for name in names.split(";") if name != "x-amz-content-sha256"}
    again = AWSRequest("POST", request.url, headers, request.get_data())
    signer = SigV4Auth(Credentials(KEY_ID, SECRET), service, region)
    if "x-amz-content-sha256" in names:
        again.headers["x-amz-content-sha256"] = signer.payload(again)
    again.context["timestamp"] = request.headers["x-amz-date"]
    expected = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
    if (key_id, signature) != (KEY_ID, expected):
        return service, "AuthFailure"
    shape = model(service).operation_model(action).input_shape
    if service != "ec2":
        is_aimed = request.headers["x-amz-target"] == f"{model(service).metadata['targetPrefix']}.{action}"
        report = ParamValidator().validate(fields, shape).generate_report()
        return service, report or (None if is_aimed else "UnknownOperationException")
    known = {"Action": action, "Version": model(service).api_version}
    wrong = [
        name for name, it in fields.items() if known.get(name) != it and not fits(shape, name.split("."), it)
    ]
    wrong += [
        name
        for name in shape.required_members
        if not any(key.startswith(spelt(shape, name)) for key in fields)
    ]
    return service, f"UnknownParameter {wrong}" if wrong else None


def spelt(shape: Any, name: str) -> str:
    """A member's name in EC2's forms."""
    names = shape.members[name].serialization
    own: str = names.get("queryName") or names.get("name") or name
    return own[0].upper() + own[1:]


def fits(shape: Any, path: list[str], value: str) -> bool:
    if not path:
        is_listed = not getattr(shape, "enum", None) or value in shape.enum
        return shape.type_name not in ("list", "structure") and is_listed
    if shape.type_name == "list":
        return path[0].isdigit() and fits(shape.member, path[1:], value)
    members = getattr(shape, "members", {})
    return any(spelt(shape, name) == path[0] and fits(it, path[1:], value) for name, it in members.items())
