# --switch is passed only when the inventory has changed. Passed always, it would replace a profile that the
# host's user chose, and would keep `prune` from deleting anything.
- name: See which profile this role applied last
  ansible.builtin.stat:
    path: "{{ pi_reconciler_venv }}/applied-profile"
    checksum_algorithm: sha256
  register: pi_reconciler_applied

- name: Apply, and record the profile
  vars:
    pi_reconciler_profile: "{{ [pi_reconciler_repo, pi_reconciler_files] | to_json | hash('sha256') }}"
    pi_reconciler_is_new: "{{ pi_reconciler_applied.stat.checksum | default('') != pi_reconciler_profile | hash('sha256') }}"
    pi_reconciler_command: >-
      {{ (['--switch'] if pi_reconciler_applied.stat.exists and pi_reconciler_is_new | bool else [])
         + (['--repo', pi_reconciler_repo] if pi_reconciler_repo else [])
         + (['--ref', pi_reconciler_ref | string] if pi_reconciler_ref else [])
         + pi_reconciler_files | map('regex_replace', '^', '--file=') | list
         + pi_reconciler_args }}
  block:
    - name: Run pi-reconciler
      ansible.builtin.import_tasks: run.yaml
  always:
    - name: Record the profile
      ansible.builtin.copy:
        content: "{{ pi_reconciler_profile }}"
        dest: "{{ pi_reconciler_venv }}/applied-profile"
        mode: "0644"
      changed_when: false
      when:
        - not ansible_check_mode and pi_reconciler_is_new | bool
        - pi_reconciler_result.status | default('') in ['in-sync', 'violating', 'applied', 'partial']
