"""Prints the keys that botocore's chain finds, as a credential process does.

The server runs this file when it needs keys, and again before they expire. So they stay fresh while
a trainer is busy, and all ranks of a machine use the same.
"""

import importlib
import json
from typing import Any


def find_keys() -> dict[str, Any]:
    credentials = importlib.import_module("botocore.session").get_session().get_credentials()
    if credentials is None:
        return {}
    keys = credentials.get_frozen_credentials()
    expiry = getattr(credentials, "_expiry_time", None)  # as the AWS command line reads it
    return {
        "Version": 1,
        "AccessKeyId": keys.access_key,
        "SecretAccessKey": keys.secret_key,
        "SessionToken": keys.token,
        "Expiration": expiry.isoformat() if expiry else None,
    }


if __name__ == "__main__":
    print(json.dumps(find_keys()))
