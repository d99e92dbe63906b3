"""Sends a delivery to the dashboard, as GitHub would."""

import hashlib
import hmac


def post(served, name, secret, body, **headers):
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}", **headers}
    return served.ask("POST", f"/schedules/{name}/trigger", content=body, headers=headers)
