"""Invented result messages: a liver panel and a blood count, with two tests that liverd does not map."""

import random
from datetime import date, timedelta

TESTS = (
    ("1742-6^ALT^LN", 28, "U/L", "10-49"),
    ("1920-8^AST^LN", 25, "U/L", "10-40"),
    ("2324-2^GGT^LN", 30, "U/L", "5-60"),
    ("6768-6^ALP^LN", 75, "U/L", "40-130"),
    ("1751-7^Albumin^LN", 42, "g/L", "35-50"),
    ("14927-8^Triglyceride^LN", 1.4, "mmol/L", "<1.7"),
    ("14749-6^Glucose^LN", 5.4, "mmol/L", "3.9-6.1"),
    ("777-3^Platelets^LN", 240, "10*9/L", "150-400"),
    ("718-7^Haemoglobin^LN", 140, "g/L", "120-170"),
    ("6690-2^Leukocytes^LN", 6.5, "10*9/L", "4-11"),
    ("TSH^Thyrotropin^L", 1.8, "mU/L", "0.4-4"),
    ("MG^Magnesium^L", 0.85, "mmol/L", "0.7-1"),
)
MAPPED = 10
VISITS = 5


def message(number: int) -> bytes:
    """Each patient has VISITS consecutive numbers."""
    draw = random.Random(number)
    day = f"{date(2021, 1, 1) + timedelta(365 * (number % VISITS) + draw.randrange(300)):%Y%m%d}"
    patient = number // VISITS
    segments = [
        f"MSH|^~\\&|LIS|LAB|LIVERD|HOSP|{day}120000+0100||ORU^R01^ORU_R01|{number}|P|2.5.1",
        f"PID|1||P{patient}^^^HOSP^MR||Test^Alex||{1945 + patient % 50}0115|{'FM'[patient % 2]}",
        f"OBR|1||F{number}|PANEL^Liver panel^L|||{day}080000",
    ]
    for index, (code, typical, unit, normal) in enumerate(TESTS, 1):
        segments.append(f"OBX|{index}|NM|{code}||{typical * draw.uniform(0.7, 1.3):.2f}|{unit}|{normal}||||F")
    return "\r".join([*segments, ""]).encode()
