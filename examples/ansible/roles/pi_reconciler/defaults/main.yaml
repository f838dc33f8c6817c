# Required: a git URL (git+https://...@REF), a wheel's URL, or the absolute path of a wheel or checkout on the host.
# The tool is installed again when this text changes, so name a tag or commit.
pi_reconciler_source: ""
pi_reconciler_python: python3                 # 3.11 or later, with the venv module
pi_reconciler_venv: "{{ ansible_facts.env.HOME }}/.local/lib/pi-reconciler"
pi_reconciler_bin_dir: "{{ ansible_facts.env.HOME }}/.local/bin"

pi_reconciler_repo: ""                        # the config repository
pi_reconciler_ref: ""
pi_reconciler_files: []                       # layers: inside the repository, or without one, paths on the host
pi_reconciler_args: []                        # more options, such as [--locked, --strict]
pi_reconciler_environment: {}                 # for the profile's fromEnv secrets

pi_reconciler_state: present                  # `absent` runs `reconcile uninstall`, and then removes the tool
pi_reconciler_uninstall_args: []              # such as [--purge]
