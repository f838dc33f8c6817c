- name: Check the role's variables
  ansible.builtin.assert:
    that:
      - pi_reconciler_state in ['present', 'absent']
      - pi_reconciler_state == 'absent' or pi_reconciler_source is match('/|[a-z+]+://')
      - pi_reconciler_state == 'absent' or (pi_reconciler_repo | length) + (pi_reconciler_files | length) > 0
    fail_msg: >-
      Set pi_reconciler_source to a URL or an absolute path, never a package name;
      and set pi_reconciler_repo or pi_reconciler_files. pi_reconciler_state is present or absent.
    quiet: true

- name: Find the home directory
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", env]

- name: See which source is installed
  ansible.builtin.stat:
    path: "{{ pi_reconciler_venv }}/installed-from"
    checksum_algorithm: sha256
  register: pi_reconciler_stamp

- name: Install pi-reconciler
  ansible.builtin.include_tasks: install.yaml
  when:
    - pi_reconciler_state == 'present'
    - pi_reconciler_stamp.stat.checksum | default('') != pi_reconciler_source | hash('sha256') | hash('sha256')

- name: Apply the profile
  ansible.builtin.include_tasks: apply.yaml
  when:
    - pi_reconciler_state == 'present'
    - pi_reconciler_stamp.stat.exists or not ansible_check_mode

- name: Uninstall
  ansible.builtin.include_tasks: uninstall.yaml
  when:
    - pi_reconciler_state == 'absent'
    - pi_reconciler_stamp.stat.exists
