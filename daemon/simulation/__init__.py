"""Simulated and public exams as DICOM, for the demo, the benchmarks and the tests."""
