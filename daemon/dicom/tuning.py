"""Changes to pynetdicom's plumbing. Everything that leans on its internals is here.

As it comes, each connection polls in two threads every millisecond, reads 4 KB at a time, believes any PDU length,
copies each PDU six times and holds a whole object in memory. These subclasses sleep until there is work, and stream
objects to a sink.
"""

import os
import queue
import select
import socket
import ssl
import struct
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import Any

from pynetdicom import Association, _config, evt
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dul import DULServiceProvider
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import AssociationSocket

# Larger ones gain little, and would delay the header that tells which exam a slow transfer belongs to.
MAX_PDU_BYTES = 2**17
# Some senders overshoot the length that was agreed.
_TOLERATED_PDU_BYTES = 2**22
_MAX_COMMAND_BYTES = 2**16
_MAX_UNANSWERED_REQUESTS = 16
_TIMER_CHECK_SECONDS = 0.25
_P_DATA = b"\x04"
_LAST_COMMAND_FRAGMENT = b"\x03"

_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
# Scanners send UIDs that are too long and titles with control characters. Neither does harm, and neither is rewritten.
_config.VALIDATORS["UI"] = _config.VALIDATORS["AE"] = lambda _value: (True, "")
_config.CODECS = ("ascii", "latin-1")


class _WakingQueue(queue.Queue[Any]):
    def __init__(self, wake: Callable[[], None]) -> None:
        super().__init__()
        self._wake = wake

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(item, block, timeout)
        self._wake()


class BulkSocket(AssociationSocket):
    """Reads a PDU whole, and never waits out a delayed acknowledgement."""

    def recv(self, nr_bytes: int) -> bytearray:
        if nr_bytes > _TOLERATED_PDU_BYTES or self.socket is None:
            raise OSError("The PDU is too long, or the connection is closed")
        connection, buffer, filled = self.socket, bytearray(nr_bytes), 0
        with memoryview(buffer) as view:
            while filled < nr_bytes:
                # A peer that leaves Nagle's algorithm on would otherwise stall 40 ms on each message.
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                if not (received := connection.recv_into(view[filled:])):
                    break
                filled += received
        return buffer if filled == nr_bytes else buffer[:filled]


class _SleepingSocket(BulkSocket):
    wakeup: int
    # The head of a PDU, read and handed back.
    unread: bytearray | None = None

    def recv(self, nr_bytes: int) -> bytearray:
        head, self.unread = self.unread, None
        return super().recv(nr_bytes) if head is None else head

    @property
    def ready(self) -> bool:
        connection = self.socket
        if connection is None or connection.fileno() < 0:
            return False
        if isinstance(connection, ssl.SSLSocket) and connection.pending():
            return True
        dul = self.assoc.dul
        is_busy = dul.state_machine.current_state in ("Sta1", "Sta13") or not dul.event_queue.empty()
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        poller.register(self.wakeup, select.POLLIN)
        signalled = dict(poller.poll(0 if is_busy else _TIMER_CHECK_SECONDS * 1000))
        if signalled.pop(self.wakeup, None):
            with suppress(BlockingIOError):
                os.eventfd_read(self.wakeup)
        return bool(signalled)


class _StreamingDul(DULServiceProvider):
    """On an established association, data needs nothing from the state machine, so it goes straight to its message."""

    def _read_pdu_data(self) -> None:
        connection: Any = self.socket
        try:
            while self.state_machine.current_state == "Sta6":
                head = connection.recv(6)
                if len(head) < 6 or not head.startswith(_P_DATA):
                    connection.unread = head
                    break
                self._pass_on(connection.recv(length := int.from_bytes(head[2:])), length)
                self._idle_timer.restart()
                has_other_work = not (self.event_queue.empty() and self.to_provider_queue.empty())
                if has_other_work or self.assoc.dimse.message is None or not connection.ready:
                    return
        except OSError:
            self.event_queue.put("Evt17")
            return
        super()._read_pdu_data()

    def _pass_on(self, pdu: bytearray, length: int) -> None:
        if len(pdu) < length:
            raise OSError("The connection closed in mid-PDU")
        primitive, rest = P_DATA(), memoryview(pdu)
        fragments: list[Any] = primitive.presentation_data_value_list
        while rest:
            end = 4 + int.from_bytes(rest[:4])
            if not 6 <= end <= len(rest):
                self.event_queue.put("Evt19")
                return
            fragments.append((rest[4], rest[5:end]))
            rest = rest[end:]
        self.assoc.dimse.receive_primitive(primitive)


class _StreamingDimse(DIMSEServiceProvider):
    def __init__(self, association: Association, new_sink: Callable[[DIMSEMessage], BytesIO]) -> None:
        super().__init__(association)
        self.work = threading.Event()
        self.msg_queue = _WakingQueue(self.work.set)
        self._new_sink = new_sink

    def receive_primitive(self, primitive: P_DATA) -> None:
        # One fragment at a time, because a PDU may end one message and begin the next.
        for fragment in list(primitive.presentation_data_value_list):
            if self.message is None:
                self.message = DIMSEMessage()
                self.message.data_set = self._new_sink(self.message)
            is_flooding = self.msg_queue.qsize() > _MAX_UNANSWERED_REQUESTS
            if is_flooding or self.message.encoded_command_set.tell() > _MAX_COMMAND_BYTES:
                self.dul.event_queue.put("Evt19")
                return
            primitive.presentation_data_value_list[:] = [fragment]
            super().receive_primitive(primitive)

    def get_msg(self, block: bool = False) -> Any:
        if self.msg_queue.empty() and self.dul.to_user_queue.empty():
            self.work.wait(_TIMER_CHECK_SECONDS)
        self.work.clear()
        return super().get_msg(block)

    def send_msg(self, primitive: Any, context_id: int) -> None:
        if isinstance(primitive, C_STORE) and primitive.Status == 0:
            command = _store_success(primitive)
            if not 0 < self.maximum_pdu_size < len(command) + 6:
                answer = P_DATA()
                answer.presentation_data_value_list.append((context_id, _LAST_COMMAND_FRAGMENT + command))
                self.dul.send_pdu(answer)
                return
        super().send_msg(primitive, context_id)


def _store_success(response: C_STORE) -> bytes:
    """The command set of PS3.7 table 9.3-2. pydicom would spend a tenth of an image's whole intake on it."""
    command = b""
    for element, value in {
        0x0002: padded_uid(response.AffectedSOPClassUID),
        0x0100: struct.pack("<H", 0x8001),
        0x0120: struct.pack("<H", response.MessageIDBeingRespondedTo),
        0x0800: struct.pack("<H", 0x0101),
        0x0900: bytes(2),
        0x1000: padded_uid(response.AffectedSOPInstanceUID),
    }.items():
        command += struct.pack("<HHI", 0, element, len(value)) + value
    return struct.pack("<HHII", 0, 0, 4, len(command)) + command


def padded_uid(uid: str | None) -> bytes:
    value = (uid or "").encode("latin-1", "replace")
    return value + bytes(len(value) % 2)


def tune_acceptor(association: Association, new_sink: Callable[[DIMSEMessage], BytesIO]) -> None:
    """Call before the association starts. Each data set is written to the sink made for its message."""
    dul, wakeup = association.dul, os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
    dul.__class__ = _StreamingDul
    weakref.finalize(dul, os.close, wakeup)
    connection: Any = dul.socket
    connection.__class__, connection.wakeup = _SleepingSocket, wakeup
    association.dimse = dimse = _StreamingDimse(association, new_sink)
    dul.to_user_queue = _WakingQueue(dimse.work.set)
    dul.to_provider_queue = _WakingQueue(lambda: os.eventfd_write(wakeup, 1))
    dul._run_loop_delay = 0.0001
    dul.daemon = association.daemon = True
    association.bind(evt.EVT_CONN_CLOSE, _stop_awaiting_request)


def _stop_awaiting_request(event: Any) -> None:
    """A connection that closes before a valid request would otherwise keep its place until the timeout."""
    if event.assoc.requestor.primitive is None:
        event.assoc.dul.to_user_queue.put(None)


def tune_requestor(association: Association, timeout: float) -> None:
    """Call once connected. Without the timeout, a peer that stops mid-PDU would block its reader for ever."""
    connection: Any = association.dul.socket
    connection.__class__ = BulkSocket
    connection.socket.settimeout(timeout)
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Between two requests, the idle poll could take the next response, whose caller would then time out.
    dimse: Any = association.dimse
    receive = dimse.get_msg
    dimse.get_msg = lambda block=False: receive(block=True) if block else (None, None)
