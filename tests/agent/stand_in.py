"""A stand-in for the server that can be made to say anything, and a host under a temporary root."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from agent.protocol.bundle import INSTALL_DIR, SPOOL_DIR, Assignment, Bundle, Manifest, public_key, rotate, sign
from agent.protocol.parts import REVOCATIONS, attach, part_hash, part_text
from agent.settings.merge import SEC_DEFAULT

GUARD = "guard@corp"
SOURCE = {"source": "directory", "path": f"{INSTALL_DIR}/corp"}


def only(value):
    return {"pluginConfigs": {SEC_DEFAULT: {"options": {"allowManagedModsOnly": value}}}}


def policy(epoch=1):
    return {
        "extraKnownMarketplaces": {"corp": {"source": dict(SOURCE)}},
        "strictKnownMarketplaces": [dict(SOURCE)],
        "enabledPlugins": {GUARD: True, "miner@corp": False},
        "prependPlugins": [GUARD, SEC_DEFAULT],
        "pluginConfigs": only(True)["pluginConfigs"] | {GUARD: {"options": {"epoch": epoch, "spool": SPOOL_DIR}}},
        "disableSideloadFlags": True,
        "requiredMinimumVersion": "2.1.358",
        "permissions": {"deny": ["Bash(curl:*)"]},
    }


def bundle(serial=1, group="staff", **fields):
    catalog = {"name": "corp", "plugins": [{"name": "guard", "source": "./guard"}]}
    files = {
        "corp/.claude-plugin/marketplace.json": json.dumps(catalog),
        "corp/guard/admit.json": json.dumps({"serial": serial}),
        "corp/guard/hooks/guard.ts": f"// {serial}\n",
    }
    return Bundle(group, serial, **{"settings": policy(serial), "files": files, **fields})


def split(document):
    """A bundle as a manifest and the texts of its parts."""
    content = {name: value for name, value in vars(document).items() if name not in ("group", "serial")}
    texts = {REVOCATIONS: part_text({"revoked": content.pop("revoked")}), "policy": part_text(content)}
    return Manifest(document.group, document.serial, {name: part_hash(texts[name]) for name in texts}), [
        *texts.values()
    ]


def signed(document, key, rotations=()):
    """The answer to a poll, with every part attached."""
    manifest, texts = split(document)
    return attach(sign(manifest, key, rotations), texts)


class StandIn(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.key, self.rotations, self.group = Ed25519PrivateKey.generate(), [], "staff"
        self.requests = []
        self.answers = {}  # endpoint -> (status, headers, body), in place of the honest answer
        self.publish(bundle())
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def publish(self, document):
        self.signed = signed(document, self.key, self.rotations)

    def rotate(self):
        old, self.key = self.key, Ed25519PrivateKey.generate()
        self.rotations.append(rotate(old, self.key))

    def close(self):
        self.shutdown()
        self.server_close()

    def received(self, endpoint):
        return [json.loads(body) for name, _, body in self.requests if name == endpoint]

    def answer(self, endpoint, headers, body):
        if endpoint == "bundle":
            etag = f'"{hash(self.signed)}"'
            return (304, {}, b"") if headers["If-None-Match"] == etag else (200, {"ETag": etag}, self.signed)
        if endpoint == "check-in":
            return 200, {}, b'{"verdict": "same"}'
        if endpoint == "assignment":
            return 200, {}, sign(Assignment("7", self.group, json.loads(body)["nonce"]), self.key, self.rotations)
        given = {"host": "7", "group": self.group, "key": public_key(self.key), "git_url": f"{self.url}/git/"}
        return 200, {}, json.dumps(given | {"token": "agent-secret", "git_token": "git-secret"}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        endpoint = self.path.removeprefix("/agent/v1/")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append((endpoint, self.headers, body))
        status, headers, answer = self.server.answers.get(endpoint) or self.server.answer(endpoint, self.headers, body)
        self.send_response(status)
        for name, value in ({"Content-Length": len(answer)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def serials_on_disk(layout):
    """Which bundle each part of the policy comes from."""
    return {
        "settings": json.loads(layout.settings_file.read_text())["pluginConfigs"][GUARD]["options"]["epoch"],
        "list": json.loads((layout.current / "corp/guard/admit.json").read_text())["serial"],
        "code": int((layout.current / "corp/guard/hooks/guard.ts").read_text()[3:]),
    }


def serial_in_force(layout):
    (serial,) = set(serials_on_disk(layout).values())
    return serial


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def all_files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
