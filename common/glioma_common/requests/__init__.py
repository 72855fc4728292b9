"""The closed set of things that a coordinator can ask. Each fixes the layout of its reply.

No request holds code, a path or an import name, and every reply is a sum over patients.
"""
