"""The stages of a study, each a plain function written against `federation.sum`."""
