# Format 1. Never edit this file: later releases must read it as it is.
version: 1
context: {domain: "@a.example"}
replies:
  get_document: {args: {document_id: 1}, result: {locked: false}, age: 1m}
  first: {tool: list_members, args: {group: g, nested: true}, result: {members: [], cursor: c}}
  second:
    tool: list_members
    args: {group: g, nested: true, cursor: c}
    result: {members: [x@a.example]}
call: share
args: {id: 1, group: g}
cases:
  permitted: {expect: allow}
  a page is missing: {omit: second, expect: unknown, missing: members}
  an outsider: {set: {second.members.0: x@b.example}, expect: unknown, missing: waiver}
  too soon: {history: [{args: {id: 2, group: g}, age: 5m}], expect: deny, rule: rate}
  just locked:
    history: [{tool: lock, args: {id: 1}, result: {id: 1, locked: true}}]
    expect: deny
    rule: unlocked
