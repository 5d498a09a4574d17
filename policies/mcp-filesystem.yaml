# For the official filesystem MCP server: the model overwrites only what it has read and nobody has
# changed since, and writes only inside the folder, once links are resolved.
#
# The folder is what the server was given. To narrow it, set `folder` in the context.
version: 2
name: mcp-filesystem

let:
  # A directory can be listed, so this asks about a name in it.
  in_folder(path): >-
    context.folder.startsWith('/') &&
      leads_to(entry(path).kind == 'other' ? path + '/.no-such-entry' : path)
        .startsWith("'" + context.folder + (context.folder.endsWith('/') ? '' : '/'))
  is_inside(path): "entry(path).kind == 'outside' ? false : !has(context.folder) || in_folder(path)"
  is_small(path): entry(path).size < 100000
  has_text_to_lose(path): entry(path).kind == 'file' && is_small(path)

replies:
  read_text_file: &whole_text {parse: text, complete: true}
  read_file: *whole_text

facts:
  # The server resolves links for this read exactly as it would for the write.
  entry:
    description: What is at this path.
    of: {path: string}
    schema:
      type: object
      properties:
        kind: {enum: [file, other, nothing, outside]}
        size: {type: integer}
    max_age: 0s
    from:
      - tool: get_file_info
        parse: {regex: '(?s)\Asize: (?P<size>\d+)\n.*\nisFile: (?P<is_file>true|false)\n'}
        value: "{'kind': result.is_file == 'true' ? 'file' : 'other', 'size': int(result.size)}"
        on_error:
          when: error.message.matches('^(ENOENT:|Access denied)')
          value: "{'kind': error.message.startsWith('ENOENT') ? 'nothing' : 'outside', 'size': 0}"
  # The server says where a path leads only when it fails to list it: "..., scandir '/real/path'".
  leads_to:
    description: Where this path leads once links are resolved, in single quotes.
    of: {path: string}
    schema: {type: string, pattern: "^'/"}
    max_age: 0s
    from:
      - tool: list_directory
        parse: text
        when: "false"
        value: result
        complete: true
        on_error:
          when: "error.message.matches('^(ENOENT|ENOTDIR): [a-z ]+, scandir ')"
          value: error.message.split('scandir ', 2)[1]
  seen:
    description: Read the whole file first, with read_text_file and no head or tail.
    of: {path: string}
    schema: {type: string}
    read_by: agent
    max_age: 24h
    from:
      - {tools: [read_text_file, read_file], when: "true", value: result}
  current:
    of: {path: string}
    schema: {type: string}
    max_age: 0s
    from: [{tool: read_text_file, when: "true", value: result}]

every_commit:
  scope: "'files'"  # a file has many spellings, so all writes take turns
  changes: []  # what the model saw stays what it saw; the rest is read for every commit
  failed_on_error: error.message.matches(
      '^(ENOENT:|EACCES:|Access denied|Could not find exact match|Destination already exists)')

commits:
  write_file:
    rules: &overwriting
      inside: &inside
        require: is_inside(args.path)
        message: &outside A path leads outside the folder, perhaps through a link.
      a_file:
        require: entry(args.path).kind != 'other'
        message: The path is a directory or a device, not a file.
      small:
        require: is_small(args.path)
        message: The file holds 100,000 bytes or more. A person must change it.
      read_and_unchanged:
        require: "has_text_to_lose(args.path) ? seen(args.path) == current(args.path) : true"
        message: The file has changed since you read it. Read it again, then decide what to write.
      text:
        require: "has_text_to_lose(args.path) ? !current(args.path).contains('\\uFFFD') : true"
        message: The file is not UTF-8 text, so you cannot have seen what it holds.
  edit_file: {read_when: args.dryRun, rules: *overwriting}
  create_directory: {rules: {inside: *inside}}
  move_file:
    rules:
      inside: {require: is_inside(args.source) && is_inside(args.destination), message: *outside}
      overwrites_nothing:
        require: entry(args.destination).kind in ['nothing', 'outside']
        message: Something is already at the destination.

unguarded:
  - read_media_file
  - read_multiple_files
  - list_directory_with_sizes
  - directory_tree
  - search_files
  - list_allowed_directories
