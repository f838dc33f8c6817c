"""Enforcing a `policy` on the stronger layers, and finding what on the machine breaks it.

A layer is checked three times, each as soon as the facts are known: its values before the layers are merged, its
resources once they have names (both in `layers`), and its claims once they have places on the disk (`places`).
"""
