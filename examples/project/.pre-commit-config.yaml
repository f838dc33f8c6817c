repos:
  - repo: https://github.com/OWNER/pi-reconciler   # your copy of pi-reconciler
    rev: REF                                       # a tag or commit of it
    hooks:
      - id: reconcile-project
