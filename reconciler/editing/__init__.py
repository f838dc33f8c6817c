"""The commands that edit the profile, and what they share.

A command is a function that looks at an `Editing`, collects its changes in `editing.files`, and returns the plan that
goes with them. `edit_profile` saves the changes and applies the plan as one run:

    def decide(editing: Editing) -> Planned:
        editing.files.edit(editing.layer_for_new(), Append(("packages",), "npm:pi-subagents"))
        return editing.plan_after(Subset.of(["packages/npm:pi-subagents"], []))

    printer = EditPrinter(flags)  # from cli/editing.py
    view = edit_profile(Request(target, Choice(files)), decide, How(dry_run=True), printer.show_plan)
    return printer.conclude(view)

`files.py` collects changes, `session.py` says where they go and plans with them, and `run.py` carries them out.
`add.py`, `remove.py`, `outdated.py` and `update.py` are commands; the other modules serve those.
"""
