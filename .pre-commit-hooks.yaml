- id: relaytext-fmt
  name: relaytext fmt
  description: Rewrite Relay files in TVM's layout, keeping their comments.
  entry: relaytext fmt --write
  language: python
  files: \.(relay|rly)$
- id: relaytext-check
  name: relaytext check
  description: Report mistakes in Relay files and in their devices.
  entry: relaytext check
  language: python
  files: \.(relay|rly)$
