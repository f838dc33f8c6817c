"""The commands that edit the profile, and what they share.

A command is a function that changes an `Editing` and returns the plan that goes with it. `edit_profile` saves the
changes and applies the plan as one run:

    def decide(editing: Editing) -> Planned:
        declare(editing, ("settings", "theme"), "dark")
        return editing.plan_after(Subset.exactly([("settings", "theme")]))

`editor.py` turns addresses into edits, `files.py` writes them, `session.py` says where they go and plans with them, and
`run.py` carries them out. `edits.py` finds what a person changed on the machine, and lets that stay.
`pinning.py` keeps pi.lock in step. Each command with more than one module has a folder.
"""
