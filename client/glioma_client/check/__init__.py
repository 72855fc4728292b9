"""`glioma-client check`: what is wrong with a DATA folder, and how to put it right."""
