"""The settings of a PACS server."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from urllib.parse import SplitResult, urlsplit

from wormtrail.core.errors import WormtrailError, check_range

DEFAULT_AE_TITLE = "WORMTRAIL"
DEFAULT_TIMEOUT_SECONDS = 30.0
MAX_TIMEOUT_SECONDS = 3600
MAX_PORT = 65535
_MIN_TIMEOUT_SECONDS = 0.1
_AE_TITLE_PATTERN = re.compile(r"(?! )[ -\[\]-~]{1,16}")


class PacsProtocol(StrEnum):
    DICOMWEB = "dicomweb"
    DIMSE = "dimse"


class Authentication(StrEnum):
    NONE = "none"
    PASSWORD = "password"
    TOKEN = "token"


@dataclass(frozen=True)
class PacsServer:
    """A server that the user has added. The constructor raises `WormtrailError` for invalid settings."""

    name: str
    protocol: PacsProtocol
    address: str
    """The base URL for DICOMweb, or "host:port" for DIMSE."""
    use_tls: bool = True
    ca_file: str = ""
    """A PEM file of trusted certificate authorities, which replaces the default ones."""
    certificate_file: str = ""
    """A PEM file with this computer's certificate and unencrypted private key, for mutual TLS."""
    authentication: Authentication = Authentication.NONE
    user_name: str = ""
    called_ae_title: str = ""
    calling_ae_title: str = DEFAULT_AE_TITLE
    move_port: int = 0
    """The local port that receives the instances of a C-MOVE. 0 selects C-GET, which needs no port."""
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    """The maximum time without network activity."""

    def __post_init__(self) -> None:
        if not (self.name.strip() and self.name.isprintable()):
            raise WormtrailError("The server's name must be a non-empty line of text.")
        check_range("The timeout in seconds", self.timeout_seconds, _MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)
        if self.authentication is Authentication.PASSWORD and not self.user_name:
            raise WormtrailError("Password authentication requires a user name.")
        # These messages omit the address, because it may contain a secret.
        if re.search(r"[@?#]", self.address):
            raise WormtrailError(
                'The address must not contain "@", "?" or "#". Passwords and tokens are entered separately.'
            )
        if self.protocol is PacsProtocol.DICOMWEB:
            self._check_dicomweb_settings()
        else:
            self._check_dimse_settings()

    @property
    def host(self) -> str:
        return self._split_address().hostname or ""

    @property
    def port(self) -> int:
        """The port in `address`, or 0 if it has none."""
        return self._split_address().port or 0

    @property
    def description(self) -> str:
        """The name, the address and whether TLS is off, which identify the destination to the user."""
        ae_prefix = f"{self.called_ae_title} at " if self.protocol is PacsProtocol.DIMSE else ""
        return f"{self.name} ({ae_prefix}{self.address}{'' if self.use_tls else ', not encrypted'})"

    @property
    def keyring_account(self) -> str:
        """The key of the secret. It includes the address, so that the secret reaches no other host."""
        return f"{self.name} ({self.authentication} {self.user_name}@{self.address})"

    def _split_address(self) -> SplitResult:
        return urlsplit(self.address if self.protocol is PacsProtocol.DICOMWEB else f"//{self.address}")

    def _has_valid_host_and_port(self) -> bool:
        try:
            return bool(self.host) and self.port >= 0 and not re.search(r"[\s\\]", self.address)
        except ValueError:
            return False

    def _check_dicomweb_settings(self) -> None:
        if not (self.address.startswith(("https://", "http://")) and self._has_valid_host_and_port()):
            raise WormtrailError("A DICOMweb address must have the form https://host[:port]/path.")
        if self.use_tls and self.address.startswith("http://"):
            raise WormtrailError(
                "An http:// address is not encrypted. Use https://, or turn off TLS for this server."
            )
        if not self.use_tls and self.address.startswith("https://"):
            raise WormtrailError("An https:// address always uses TLS with certificate verification.")

    def _check_dimse_settings(self) -> None:
        if "/" in self.address or not (self._has_valid_host_and_port() and self.port):
            raise WormtrailError("A classic DICOM address must have the form host:port.")
        for ae_title in (self.called_ae_title, self.calling_ae_title):
            if not _AE_TITLE_PATTERN.fullmatch(ae_title):
                raise WormtrailError(
                    t'The AE title "{ae_title}" must have 1 to 16 ASCII characters and no backslash.'
                )
        check_range("The C-MOVE port", self.move_port, 0, MAX_PORT)
        if self.move_port and self.use_tls and not self.certificate_file:
            raise WormtrailError("C-MOVE over TLS requires a certificate file for this computer.")


@dataclass(frozen=True)
class PacsLogin:
    """A server with its password or token, which exists only in memory."""

    server: PacsServer
    secret: str = field(default="", repr=False)
