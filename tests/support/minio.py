"""A real S3 server on a free loopback port."""

import os
import shutil
import subprocess
import time
import urllib.request

import botocore.config
import botocore.session

from tests.support.nginx import free_port
from tests.support.processes import ROOT

PROGRAM = shutil.which("minio", path=f"{os.environ['PATH']}:{ROOT}/build/minio/bin")


class Minio:
    key_id, secret, region = "tester", "a/secret+key", "eu-west-3"

    def __init__(self, folder):
        settings = {
            "MINIO_ROOT_USER": self.key_id,
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_SITE_REGION": self.region,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "HOME": str(folder),
            "PATH": os.environ["PATH"],
        }
        for _ in range(5):  # another process may take the port first
            address = f"127.0.0.1:{free_port()}"
            self.url = f"http://{address}"
            command = [PROGRAM, "server", "--quiet", "--address", address, folder / "data"]
            self._process = subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL)
            if self._is_ready():
                return
        raise RuntimeError("minio did not start")

    def _is_ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                direct.open(f"{self.url}/minio/health/cluster", timeout=5).close()
                return True
            except OSError:
                time.sleep(0.05)
        self.close()
        return False

    def client(self, service="s3"):
        return botocore.session.Session().create_client(
            service,
            self.region,
            endpoint_url=self.url,
            aws_access_key_id=self.key_id,
            aws_secret_access_key=self.secret,
            config=botocore.config.Config(
                signature_version="s3v4" if service == "s3" else None, proxies={}
            ),
        )

    def temporary_keys(self, policy=None):
        """As a credential process prints them, without their expiry."""
        options = {"Policy": policy} if policy else {}
        role = "arn:aws:iam::123456789012:role/reader"
        keys = self.client("sts").assume_role(RoleArn=role, RoleSessionName="test", **options)
        return {k: v for k, v in keys["Credentials"].items() if k != "Expiration"}

    def close(self):
        self._process.kill()
        self._process.wait()
