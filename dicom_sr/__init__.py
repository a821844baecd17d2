"""Results in, DICOM datasets out. No I/O."""
