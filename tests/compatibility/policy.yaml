# Every key of format 1. Never edit this file: later releases must read it as it is.
version: 1
name: sample
description: Sharing a document with a group.

facts:
  document:
    description: The document.
    of: {id: integer}
    schema: {type: object, properties: {locked: {type: boolean}}}
    max_age: 1h30m
    from:
      - &read {tool: get_document, args: {document_id: id}, value: result, retries: 1}
      - {<<: *read, tool: get_cached_document, as_of: timestamp(result.cached_at)}
      - {tool: search, args: {}, match: subset, when: result.id == id, value: result}
      - {commit: lock, when: result.id == id, value: result}
  members:
    of: {group: string, nested: boolean}
    schema: {type: array, items: {type: string}}
    sensitive: true
    from:
      - tool: list_members
        value: result.members
        complete: "!has(result.cursor)"
        next: {cursor: result.cursor}
  waiver: {schema: {type: boolean}, from: []}

commits:
  share:
    description: Gives a group access.
    let: {people: "members(args.group, true)"}
    rules:
      unlocked: "!document(args.id).locked"
      internal:
        require: people.all(p, p.endsWith(context.domain)) || waiver()
        message: Everyone must be a colleague.
      rate: size(history.share.filter(s, now - s.at < duration('1h'))) < 1
    changes: []
    scope: context.domain
    confirm: true
    sensitive: [group]
  lock:
    changes: ["document(args.id)"]
    failed_when: result.startsWith('Error')
    optional: true

unguarded: [think, "list_*"]
