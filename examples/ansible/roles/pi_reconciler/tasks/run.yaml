- name: Reconcile
  ansible.builtin.command:
    argv: >-
      {{ [pi_reconciler_venv ~ '/bin/reconcile', '--json'] + pi_reconciler_command
         + (['--dry-run'] if ansible_check_mode else []) }}
    expand_argument_vars: false
  environment: "{{ pi_reconciler_environment }}"
  check_mode: false                 # a dry run writes nothing
  register: pi_reconciler_run
  changed_when: false               # both are judged below, from the JSON
  failed_when: false

- name: Fail where the tool gave no answer
  ansible.builtin.fail:
    msg: "reconcile did not run: {{ pi_reconciler_run.stderr | default('') or pi_reconciler_run.msg }}"
  when: pi_reconciler_run.stdout | default('') is not match('{')

- name: Keep the result
  ansible.builtin.set_fact:
    pi_reconciler_result: "{{ pi_reconciler_run.stdout | from_json }}"

# A partial apply is both changed and failed, which one task cannot count as.
- name: Report the changes
  vars:
    pi_reconciler_made: >-
      {{ pi_reconciler_result.changes | reject('in', pi_reconciler_left) | map(attribute='address') | list
         if pi_reconciler_result.status in ['pending', 'applied', 'partial'] else [] }}
    pi_reconciler_left: "{{ pi_reconciler_result.changes | selectattr('done', 'defined') | rejectattr('done') | list }}"
  ansible.builtin.debug:
    msg:
      status: "{{ pi_reconciler_result.status }}"
      changes: "{{ pi_reconciler_made }}"
      warnings: "{{ pi_reconciler_result.warnings + pi_reconciler_result.skipped }}"
      violations: "{{ pi_reconciler_result.violations | default([]) }}"
      kept: "{{ pi_reconciler_result.kept | default([]) }}"
  changed_when: pi_reconciler_made | length > 0

- name: Fail on errors and conflicts
  ansible.builtin.fail:
    msg: "{{ pi_reconciler_result.errors + pi_reconciler_result.conflicts }}"
  when: pi_reconciler_run.rc != 0
