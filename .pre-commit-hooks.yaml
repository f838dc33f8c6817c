# A profile depends on its bases, skills and patches, so these run whichever file changed.
- id: reconcile-validate
  name: validate the pi profile
  description: Check each profile in `args`, without pi or the network.
  language: python
  entry: reconcile validate
  args: [pi.yaml]
  pass_filenames: false
  always_run: true

- id: reconcile-locked
  name: check that pi.lock is up to date
  description: Fail where a profile in `args` has a floating package or git source that pi.lock does not pin.
  language: python
  entry: reconcile validate --locked
  args: [pi.yaml]
  pass_filenames: false
  always_run: true

- id: reconcile-project
  name: check that .pi matches the project's profile
  description: Fail where `reconcile --project` would change anything, or pi.lock is out of date.
  language: python
  entry: reconcile --project --check --locked
  args: [--file, pi.yaml]
  pass_filenames: false
  always_run: true
