"""Holding the stronger layers to a `policy`, and finding what is live and outside it.

A layer is held three times, each where the facts are first known: its values before the layers are merged (`values`),
its resources once they have names (`resources`), and its claims once they have places on the disk (`places`).
"""
