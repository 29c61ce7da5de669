# See docs/repositories.md. A reference may lead to any file, so the hooks check all of them.
- id: lanyard
  name: lanyard check
  description: Judges the repository's Kubernetes manifests as the cluster would.
  entry: lanyard check .
  language: rust
  types_or: [yaml, json]
  pass_filenames: false
- id: lanyard-system
  name: lanyard check
  description: The same, with the lanyard that is on PATH.
  entry: lanyard check .
  language: system
  types_or: [yaml, json]
  pass_filenames: false
