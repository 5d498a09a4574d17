"""What a run needs around a listening proxy: an issuer of tokens, processes, and clients."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from uuid import uuid4

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

PROXY = [str(Path(sys.executable).with_name("episem-guard")), "proxy"]
ISSUER, AUDIENCE = "https://login.example", "episem-guard"


class Issuer:
    """Signs tokens, and keeps its public key in a file."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.options = ["--jwks", str(file), "--issuer", ISSUER, "--audience", AUDIENCE]
        self.rotate()

    def rotate(self) -> None:
        self.key, self.name = rsa.generate_private_key(65537, 2048), uuid4().hex
        public = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        self.file.write_text(json.dumps({"keys": [public | {"kid": self.name}]}))

    def token(self, user: str | None, **claims: Any) -> str:
        """A claim that is None is left out."""
        usual = {"iss": ISSUER, "aud": AUDIENCE, "exp": time.time() + 3600, "jti": uuid4().hex}
        given = {k: v for k, v in (usual | {"sub": user} | claims).items() if v is not None}
        return jwt.encode(given, self.key, "RS256", {"kid": self.name})


class Listener:
    """A process that listens on loopback. `{port}` in its command stands for its port."""

    def __init__(self, *command: object, **options: Any) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self._command = [str(word).replace("{port}", str(self.port)) for word in command]
        self._options = options

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, **self._options)
        while self.process.poll() is None:
            # Any answer will do. A port that is open does not show that it is served yet.
            with suppress(OSError), closing(HTTPConnection("127.0.0.1", self.port)) as probe:
                probe.request("GET", "/healthz")
                probe.getresponse()
                return
            time.sleep(0.05)
        raise RuntimeError(f"{self._command} ended with status {self.process.returncode}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> "Listener":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()


def listening_proxy(*words: object, **options: Any) -> Listener:
    return Listener(*PROXY, "--listen", "127.0.0.1:{port}", *words, **options)


def http_client(token: str | None = None) -> httpx2.AsyncClient:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # Nothing here uses TLS, and loading its certificates would take longer than a call.
    options = {"verify": False, "trust_env": False, "limits": httpx2.Limits(max_connections=None)}
    return httpx2.AsyncClient(headers=headers, timeout=300, **options)


@asynccontextmanager
async def client_of(url: str, token: str | None, **options: Any) -> AsyncIterator[Client]:
    async with http_client(token) as http:
        transport = streamable_http_client(url, http_client=http)
        async with Client(transport, cache=None, validate_tool_results=False, **options) as client:
            yield client
