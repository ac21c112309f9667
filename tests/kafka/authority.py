"""A private certificate authority as people make one: without the extensions of RFC 5280."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM, DAY = serialization.Encoding.PEM, timedelta(1)


def _named(name):
    return x509.Name.from_rfc4514_string(f"CN={name}")


class Authority:
    def __init__(self, folder):
        self._folder, self._key = Path(folder), ec.generate_private_key(ec.SECP256R1())
        own = self._sign("authority", self._key, x509.BasicConstraints(True, None))
        self.file = self._save("authority.pem", own.public_bytes(PEM))

    def issue(self, name, password=None):
        """Return a file with a key and its certificate, which is good for 127.0.0.1."""
        key = ec.generate_private_key(ec.SECP256R1())
        address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
        lock = serialization.NoEncryption()
        if password:
            lock = serialization.BestAvailableEncryption(password.encode())
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock)
        return self._save(f"{name}.pem", private + self._sign(name, key, address).public_bytes(PEM))

    def revoke(self, issued):
        """Return a revocation list that names the certificate in this file."""
        now = datetime.now(UTC)
        serial = x509.load_pem_x509_certificate(Path(issued).read_bytes()).serial_number
        entry = x509.RevokedCertificateBuilder(serial, now - DAY).build()
        revoked = x509.CertificateRevocationListBuilder(_named("authority"), now - DAY, now + DAY)
        signed = revoked.add_revoked_certificate(entry).sign(self._key, hashes.SHA256())
        return self._save(f"{serial}.crl", signed.public_bytes(PEM))

    def _sign(self, name, key, extension):
        now, serial = datetime.now(UTC), x509.random_serial_number()
        certificate = x509.CertificateBuilder(
            _named("authority"), _named(name), key.public_key(), serial, now - DAY, now + DAY
        )
        return certificate.add_extension(extension, False).sign(self._key, hashes.SHA256())

    def _save(self, name, data):
        (self._folder / name).write_bytes(data)
        return str(self._folder / name)
