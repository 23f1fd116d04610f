"""A machine is a real sshd at an address of loopback, with files and processes of its own."""

import base64
import email
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

UNSHARE = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Machine:
    def __init__(self, directory: Path, address: str) -> None:
        self.directory, self.address, self.is_killed = directory, address, False
        directory.mkdir()

    def boot_instance(self, user_data: str, ended: Callable[[int], None]) -> None:
        """Unpacks the user data as cloud-init does."""
        raw = base64.b64decode(user_data)
        assert len(raw) <= 16384
        for number, part in enumerate(email.message_from_bytes(raw).walk()):
            text = part.get_payload(decode=True)
            if isinstance(text, bytes):
                script = text.removeprefix(b"#cloud-boothook").lstrip()
                path = self.directory / f"{'script' if script == text else 'hook'}-{number}"
                path.write_bytes(script)
                path.chmod(0o700)
        self.boot(["instance"], {}, ended)

    def boot_container(self, container: Any, variables: Any, ended: Callable[[int], None]) -> None:
        environment = {"FROM_IMAGE": container["image"]} | {it["name"]: it["value"] for it in variables}
        self.boot(["container", *container["entryPoint"], *container["command"]], environment, ended)

    def boot(self, words: list[str], environment: dict[str, str], ended: Callable[[int], None]) -> None:
        script = Path(__file__).with_name("machine.sh")
        command = [*UNSHARE, "sh", str(script), str(self.directory), self.address, *words]
        with (self.directory / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, env={"PATH": PATH} | environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def watch() -> None:
            status = self.process.wait()
            if not self.is_killed:
                ended(status)

        threading.Thread(target=watch, daemon=True).start()

    def kill(self) -> None:
        self.is_killed = True
        self.process.kill()
