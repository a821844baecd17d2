"""Delivering reports by C-STORE."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

from pydicom import dcmread
from pydicom.uid import (
    ComprehensiveSRStorage,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    SecondaryCaptureImageStorage,
)
from pynetdicom.presentation import build_context
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from liverd.config.settings import Peer
from liverd.daemon.delivery.transport import DUPLICATE, Refused, Send, Unreachable
from liverd.daemon.dicom.association import associate

REPORT_CLASSES = (ComprehensiveSRStorage, SecondaryCaptureImageStorage)
SYNTAXES = [ExplicitVRLittleEndian, ImplicitVRLittleEndian]


@contextmanager
def store_transport(peer: Peer, calling_ae_title: str) -> Iterator[Send]:
    with associate(peer, calling_ae_title, [build_context(uid, [*SYNTAXES]) for uid in REPORT_CLASSES]) as association:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}

        def send(content: bytes) -> None:
            report = dcmread(BytesIO(content))
            if report.SOPClassUID not in accepted:
                raise Refused(f"The peer does not accept {report.SOPClassUID.name}")
            try:
                status = association.send_c_store(report).get("Status")
            except RuntimeError as error:
                raise Unreachable("The peer closed the association") from error
            if status is None:
                raise Unreachable(f"The peer aborted, or did not answer in {peer.timeout_seconds:g} s")
            if status != DUPLICATE and code_to_category(status) not in ("Success", "Warning"):
                meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "unknown status"))[1]
                raise Refused(f"The peer answered 0x{status:04X} ({meaning})")

        yield send
