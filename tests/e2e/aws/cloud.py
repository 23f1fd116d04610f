"""Moto, behind a front that checks requests, plays faults, and boots a machine for each instance and task.

Its arguments are the address to serve at and a directory. It prints its URL, and then answers each line of
JSON, which names a method of `Cloud` and its arguments, with a line of JSON.
"""
# mypy: disable-error-code="import-not-found,import-untyped"

import json
import logging
import re
import sys
import threading
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

from checks import KEY_ID, SECRET, check_request
from machines import Machine
from moto.backends import get_backend
from moto.ec2.models.amis import Ami
from moto.ec2.models.instances import StateReason
from moto.moto_api import state_manager
from moto.moto_server.werkzeug_app import create_backend_app
from registry import Registry
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

ACCOUNT, REGION = "123456789012", "us-east-1"
UBUNTU = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-"


def refusal(service: str, status: int, code: str) -> Any:
    if service != "ec2":
        return Response(json.dumps({"__type": f"com.amazonaws#{code}", "message": "As planned."}), status)
    error = f"<Error><Code>{code}</Code><Message>As planned.</Message></Error>"
    return Response(f"<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>", status)


class Cloud:
    def __init__(self, host: str, directory: Path) -> None:
        self.host, self.directory, self.lock, self.registry = host, directory, threading.Lock(), Registry()
        self.server = make_server(host, 0, Request.application(self.serve), threaded=True)
        self.url = f"http://{host}:{self.server.port}"
        self.apps: dict[str, Any] = {}
        self.calls: list[dict[str, Any]] = []
        self.faults: dict[str, list[tuple[int, str]]] = {}
        self.replies: dict[str, Any] = {}
        self.machines: dict[str, Machine] = {}
        self.ec2, self.ecs, self.ecr = (get_backend(it)[ACCOUNT][REGION] for it in ("ec2", "ecs", "ecr"))
        # Otherwise a task moves towards its end whenever it is looked at.
        state_manager.set_transition("ecs::task", {"progression": "manual", "times": 10**9})
        for ami, date in (("ami-0000000a", "2025"), ("ami-0000000b", "2026")):
            self.ec2.amis[ami] = self.image(ami, date)

    def image(self, ami: str, year: str) -> Any:
        more = {"architecture": "x86_64", "creation_date": datetime(int(year), 1, 1), "public": True}
        return Ami(self.ec2, ami, name=UBUNTU + year, owner_id="099720109477", **more)

    def serve(self, request: Any) -> Any:
        if request.path.startswith("/v2/"):
            return self.registry.serve(request)
        body = request.get_data(as_text=True)
        target = request.headers.get("x-amz-target")
        fields = json.loads(body) if target else dict(parse_qsl(body))
        action = target.split(".")[-1] if target else fields["Action"]
        if action == "AssumeRoleWithWebIdentity":
            return self.grant(fields)
        service, complaint = check_request(request, action, fields)
        with self.lock:
            self.calls.append({"action": action, "fields": fields})
            if complaint:
                return refusal(service, 400, complaint)
            status, code = (self.faults.get(action) or [(0, "")]).pop(0)
            if status and code != "ReplyLost":
                return refusal(service, status, code)
            # Moto ignores the token.
            token = fields.get("ClientToken") or fields.get("clientToken") or ""
            reply = self.replies.get(token) or self.forward(service, action, fields, request)
            self.replies.update({token: reply} if token else {})
            return refusal(service, status, code) if status else Response(reply[0], reply[1])

    def grant(self, fields: dict[str, str]) -> Any:
        if fields["WebIdentityToken"] != "the-token":
            return Response(
                "<ErrorResponse><Error><Code>InvalidIdentityToken</Code></Error></ErrorResponse>", 400
            )
        keys = f"<AccessKeyId>{KEY_ID}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>"
        keys += "<SessionToken>session</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>"
        result = f"<{fields['Action']}Result><Credentials>{keys}</Credentials></{fields['Action']}Result>"
        return Response(f"<{fields['Action']}Response>{result}</{fields['Action']}Response>")

    def forward(self, service: str, action: str, fields: dict[str, Any], request: Any) -> tuple[str, int]:
        if action == "CreateImage":
            # Moto cannot tag an image's snapshots.
            fields = {name: it for name, it in fields.items() if not name.startswith("TagSpecification.2")}
        if action == "RegisterTaskDefinition":
            # Fargate does not need a container's own memory, and moto does.
            fields = fields | {"containerDefinitions": [fields["containerDefinitions"][0] | {"memory": 1}]}
        if service not in self.apps:
            self.apps[service] = create_backend_app(service).test_client()
        headers = {name: it for name, it in request.headers if name != "Content-Length"}
        body = urlencode(fields) if service == "ec2" else json.dumps(fields)
        reply = self.apps[service].post("/", data=body, headers=headers)
        text = reply.get_data(as_text=True)
        if reply.status_code == 200:
            self.follow(action, fields, text)
        if action == "GetAuthorizationToken":
            text = re.sub(r"https://[^\"]*", self.url, text)
        return text, reply.status_code

    def follow(self, action: str, fields: dict[str, Any], reply: str) -> None:
        if action == "RunInstances":
            instance = self.ec2.get_instance(re.findall(r"<instanceId>(.*?)<", reply)[0])
            machine = self.new_machine(instance.id, instance.nics[0])
            machine.boot_instance(fields["UserData"], lambda _: self.ended(instance.id))
        elif action == "RunTask":
            task = self.task(json.loads(reply)["tasks"][0]["taskArn"])
            interface = self.ec2.get_network_interface(task.attachments[0]["details"][1]["value"])
            container = self.ecs.describe_task_definition(fields["taskDefinition"]).container_definitions[0]
            variables = fields["overrides"]["containerOverrides"][0]["environment"]
            machine = self.new_machine(task.task_arn, interface)
            machine.boot_container(container, variables, lambda status: self.ended(task.task_arn, status))
        elif action in ("TerminateInstances", "StopTask"):
            self.machines[fields.get("task") or fields["InstanceId.1"]].kill()

    def new_machine(self, name: str, interface: Any) -> Machine:
        number = len(self.machines)
        interface.public_ip = f"{self.host.rsplit('.', 1)[0]}.{200 + number}"
        self.machines[name] = Machine(self.directory / str(number), interface.public_ip)
        return self.machines[name]

    def tasks(self) -> list[Any]:
        return [task for cluster in self.ecs.tasks.values() for task in cluster.values()]

    def task(self, name: str) -> Any:
        return next(task for task in self.tasks() if task.task_arn == name)

    def ended(self, name: str, status: int = 0) -> None:
        """A machine has ended by itself."""
        with self.lock:
            if name.startswith("i-"):
                self.ec2.terminate_instances([name])
            else:
                task = self.task(name)
                self.ecs.stop_task(task.cluster_name, name, "Essential container in task exited")
                task.containers[0].exitCode = status

    def fail(self, action: str, status: int, code: str, times: int) -> None:
        """With the code `ReplyLost`, the call takes effect first."""
        self.faults[action] = [(status, code)] * times

    def reclaim(self) -> None:
        name, machine = list(self.machines.items())[-1]
        self.ec2.terminate_instances([name])
        reason = StateReason("Server.SpotInstanceTermination: Spot instance termination")
        reason.code = "Server.SpotInstanceTermination"
        self.ec2.get_instance(name).state_reason = reason
        machine.kill()

    def left(self) -> list[str]:
        """What there is of ours."""
        groups = self.ec2.describe_security_groups()
        kinds = {
            "instance": [it for it in self.ec2.all_instances() if it.state != "terminated"],
            "task": [it for it in self.tasks() if it.desired_status != "STOPPED"],
            "definition": self.ecs.list_task_definitions(None),
            "repository": self.ecr.repositories,
            "group": [it for it in groups if it.name.startswith("agentflow-")],
            "image": [it for it in self.ec2.amis.values() if it.name.startswith("agentflow-")],
        }
        return [kind for kind, found in kinds.items() for _ in found]

    def sent(self, action: str) -> list[dict[str, Any]]:
        return [call["fields"] for call in self.calls if call["action"] == action]

    def network(self) -> list[str]:
        """Makes a subnet outside the default VPC, and a group there."""
        vpc = self.ec2.create_vpc("10.9.0.0/16")
        group = self.ec2.create_security_group("theirs", "The user's", vpc.id)
        return [self.ec2.create_subnet(vpc.id, "10.9.1.0/24").id, group.id]

    def pushed(self) -> list[str]:
        return self.registry.manifests


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    cloud = Cloud(sys.argv[1], Path(sys.argv[2]))
    threading.Thread(target=cloud.server.serve_forever, daemon=True).start()
    print(json.dumps(cloud.url), flush=True)
    try:
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            with cloud.lock:
                print(json.dumps(getattr(cloud, method)(*arguments)), flush=True)
    finally:
        for machine in cloud.machines.values():
            machine.kill()


main()
