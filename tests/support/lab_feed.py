"""A laboratory that sends one panel at a time."""

import socket


def panel(patient_id, control_id, ast=40, status="F", name="DOE^JANE"):
    rows = [("1742-6", 45, "U/L"), ("1920-8", ast, "U/L"), ("777-3", 230, "10*9/L")]
    return "\r".join(
        [
            f"MSH|^~\\&|LAB|HOSPITAL|LIVERD|HOSPITAL|202501140900+0000||ORU^R01|{control_id}|P|2.5",
            f"PID|1||{patient_id}||{name}||19700101|M",
            "OBR|1||ORDER1|PANEL|||202501140800+0000",
            *(f"OBX|{n}|NM|{code}^^LN||{value}|{unit}|||||{status}" for n, (code, value, unit) in enumerate(rows, 1)),
        ]
    )


def is_accepted(port, message):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(b"\x0b" + message.encode() + b"\x1c\r")
        return b"MSA|AA" in connection.recv(4096)
