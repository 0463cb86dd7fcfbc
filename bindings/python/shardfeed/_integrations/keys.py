"""Prints, as JSON, the credentials that a service's own library finds, or {} if it finds none.

The server runs this file with the service's name when it needs credentials, and again before they
expire. So they stay fresh while a trainer is busy, and all ranks of a machine use the same.
"""

import json
import os
import sys
from datetime import datetime, timezone
from importlib import import_module
from typing import Any

Keys = dict[str, Any]


def aws() -> Keys:
    session = import_module("botocore.session").get_session()
    # By default botocore asks an instance's metadata service once, and often misses it.
    if "metadata_service_num_attempts" not in session.get_scoped_config():
        os.environ.setdefault("AWS_METADATA_SERVICE_NUM_ATTEMPTS", "3")
    credentials = session.get_credentials()
    if credentials is None:
        return {}
    keys = credentials.get_frozen_credentials()
    expiry = getattr(credentials, "_expiry_time", None)  # as the AWS command line reads it
    return {
        "Version": 1,
        "AccessKeyId": keys.access_key,
        "SecretAccessKey": keys.secret_key,
        "SessionToken": keys.token,
        "Expiration": expiry,
    }


def gcs() -> Keys:
    auth = import_module("google.auth")
    try:
        credentials, _ = auth.default(["https://www.googleapis.com/auth/devstorage.read_only"])
    except auth.exceptions.DefaultCredentialsError:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise
        return {}
    credentials.refresh(import_module("google.auth.transport.requests").Request())
    return {"Token": credentials.token, "Expiration": credentials.expiry}


def azure() -> Keys:
    credential = import_module("azure.identity").DefaultAzureCredential()
    token = credential.get_token("https://storage.azure.com/.default")
    return {
        "Token": token.token,
        "Expiration": datetime.fromtimestamp(token.expires_on, timezone.utc),
    }


def hub() -> Keys:
    token = import_module("huggingface_hub").get_token()
    return {"Token": token} if token else {}


SERVICES = {
    "aws": (aws, "botocore"),
    "gcs": (gcs, "google-auth requests"),
    "azure": (azure, "azure-identity"),
    "hub": (hub, "huggingface_hub"),
}


def main(service: str) -> None:
    # The modules beside this file are named like libraries, and must not be taken for them.
    sys.path = [path for path in sys.path if path != os.path.dirname(os.path.realpath(__file__))]
    find, packages = SERVICES[service]
    # The server quotes the last line of stderr.
    try:
        print(json.dumps(find(), default=datetime.isoformat))
    except ImportError as error:
        sys.exit(f"{error}; pip install {packages}")
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")


if __name__ == "__main__":
    main(sys.argv[1])
