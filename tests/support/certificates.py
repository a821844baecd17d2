"""Throwaway certificates for 127.0.0.1."""

import subprocess

from tests.support.environment import program


def make_authority(folder, *names):
    """Return, for each name, a `tls` table signed by one new authority."""
    folder.mkdir(parents=True, exist_ok=True)

    def issue(name, *extra):
        key = ["-newkey", "rsa:2048", "-nodes", "-keyout", f"{name}.key"]
        command = [program("openssl"), "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *extra]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        files = {"certificate": f"{name}.pem", "key": f"{name}.key", "ca": "ca.pem"}
        return {role: str(folder / file) for role, file in files.items()}

    issue("ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    return [issue(name, *signed, "-addext", "basicConstraints=CA:FALSE") for name in names]
