"""HTTP downloads of files, of byte ranges and of single members of ZIP archives, with retries."""

import io
import struct
import zipfile
import zlib
from http import HTTPStatus

import requests  # Unlike urllib3 alone, it uses the environment's proxies and CA bundle.
from urllib3 import Retry
from urllib3.exceptions import MaxRetryError

from skinnb.errors import InputError

RETRY = Retry(total=3, backoff_factor=2)
_TIMEOUT_SECONDS = 60
# A member's header ends with the lengths of its name and of its extra field, which follow it.
_MEMBER_HEADER = struct.Struct("<26x2H")


def download(
    session: requests.Session, url: str, byte_range: range | None = None
) -> requests.Response:
    """Return the response for ``url``, or for only ``byte_range`` of it, with its body read."""
    # Mounted on the session, RETRY would end at the headers and miss a body that breaks off.
    retry = RETRY
    while True:
        try:
            return _send_request(session, url, byte_range)
        except requests.RequestException as error:
            response = error.response
            try:
                retry = retry.increment("GET", url, error=error)
            except MaxRetryError:
                cause = type(error).__name__ if response is None else error
                raise InputError(
                    f"{url} could not be downloaded ({cause}). Check the connection and run the "
                    "command again. Finished files are not downloaded twice."
                ) from error
            retry.sleep(None if response is None else response.raw)  # honours Retry-After


def _send_request(
    session: requests.Session, url: str, byte_range: range | None
) -> requests.Response:
    headers = {"Accept-Encoding": "identity"}  # A range must count the file's own bytes.
    if byte_range:
        headers["Range"] = f"bytes={byte_range.start}-{byte_range.stop - 1}"
    # Streamed, so that a server that ignores the range does not send gigabytes.
    with session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if response.status_code in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise InputError(
                f"{url} returned {response.status_code} {response.reason}. The publisher may have "
                "moved the file."
            )
        response.raise_for_status()
        if byte_range and response.status_code != HTTPStatus.PARTIAL_CONTENT:
            raise InputError(
                f"The server of {url}, or a proxy, does not support range requests. Try another "
                "network, or download the whole file in a browser."
            )
        _ = response.content
        return response


class RemoteArchive:
    """The ZIP archive at ``url``. Each member takes one request, and threads may read at once."""

    def __init__(self, session: requests.Session, url: str) -> None:
        self._session, self._url = session, url
        try:
            with zipfile.ZipFile(_RemoteFile(session, url)) as archive:
                self.members = {member.filename: member for member in archive.infolist()}
                starts = sorted(member.header_offset for member in archive.infolist())
                self._ends = dict(zip(starts, [*starts[1:], archive.start_dir], strict=False))
        except zipfile.BadZipFile as error:
            raise self._make_error(error) from error

    def read(self, name: str) -> bytes:
        """Return the member ``name``, checked against its CRC-32."""
        if name not in self.members:
            raise self._make_error(f"it lacks {name}")
        member = self.members[name]
        byte_range = range(member.header_offset, self._ends[member.header_offset])
        stream = io.BytesIO(download(self._session, self._url, byte_range).content)
        try:
            field_lengths = _MEMBER_HEADER.unpack(stream.read(_MEMBER_HEADER.size))
            stream.seek(sum(field_lengths), io.SEEK_CUR)
            return zipfile.ZipExtFile(stream, "r", member).read()
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError) as error:
            raise self._make_error(error) from error

    def _make_error(self, cause: object) -> InputError:
        return InputError(f"{self._url} is not a valid archive: {cause}. Run the command again.")


class _RemoteFile(io.RawIOBase):
    """The part of the file interface that ``zipfile`` needs to list an archive's members."""

    def __init__(self, session: requests.Session, url: str) -> None:
        self._session, self._url, self._position = session, url, 0
        content_range = download(session, url, range(1)).headers["Content-Range"]
        self._size = int(content_range.rpartition("/")[2])

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        byte_range = range(self._position, self._size)[: None if size < 0 else size]
        self._position += len(byte_range)
        return download(self._session, self._url, byte_range).content if byte_range else b""
