"""Finds the code that decides when a call runs and with what (its backward slice), and digests it.

aliases.py and control.py work out who calls what, which writes reach which objects, and the conditions on each node.
dependencies.py and the *_rules.py files that it builds on make a graph of that, and vertices.py digests the graph.
uses.py asks for the digests along each of routes.py's ways to a call, and sequence.py says which call comes
before it. A module that is too tangled for all this gets one fingerprint instead, from coarse.py and fingerprint.py.
"""
