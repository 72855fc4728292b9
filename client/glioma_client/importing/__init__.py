"""From a hospital's DICOM export, or unaligned scans, to a DATA folder."""
