"""Secure aggregation: the double masking of Bonawitz et al. (2017), for a few sites."""
