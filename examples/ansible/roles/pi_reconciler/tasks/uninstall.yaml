- name: Take back what the profile brought
  vars:
    pi_reconciler_command: "{{ ['uninstall'] + pi_reconciler_uninstall_args }}"
  ansible.builtin.import_tasks: run.yaml

- name: Remove the command and its virtual environment
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ pi_reconciler_bin_dir }}/reconcile"
    - "{{ pi_reconciler_venv }}"
