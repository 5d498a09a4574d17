# Run with: episem-guard test policies/mcp-filesystem.yaml
version: 1

replies:
  info:
    tool: get_file_info
    args: {path: /desk/a.txt}
    result: "size: 5\nisDirectory: false\nisFile: true\npermissions: 644"

groups:
  overwriting:
    call: write_file
    args: {path: /desk/a.txt, content: new}
    replies: &read
      earlier: {tool: read_text_file, args: {path: /desk/a.txt}, result: first, age: 10m}
      now: {tool: read_text_file, args: {path: /desk/a.txt}, result: first, by: guard}
    cases: &overwrites
      read and unchanged: {expect: allow}
      changed since: {replies: {now: {result: other}}, expect: deny, rule: read_and_unchanged}
      read only by the guard: {omit: earlier, expect: unknown, missing: seen}
      read in part:
        replies: {earlier: {args: {path: /desk/a.txt, head: 1}}}
        expect: unknown
        missing: seen
      empty: {replies: {earlier: {result: ""}, now: {result: ""}}, expect: allow}
      not text:
        replies: {earlier: {result: "caf\uFFFD"}, now: {result: "caf\uFFFD"}}
        expect: deny
        rule: text
      large:
        replies: {info: {result: "size: 100000\nisDirectory: false\nisFile: true\npermissions: 644"}}
        expect: deny
        rule: small
      a directory:
        replies: {info: {result: "size: 4096\nisDirectory: true\nisFile: false\npermissions: 755"}}
        expect: deny
        rule: a_file
      a link that leads outside:
        replies: {info: {result: null, error: Access denied - symlink target outside}}
        expect: deny
        rule: inside

  editing:
    call: edit_file
    args: {path: /desk/a.txt, edits: [{oldText: first, newText: new}], dryRun: false}
    replies: *read
    cases: *overwrites

  creating a file:
    call: write_file
    args: {path: /desk/docs/b.txt, content: new}
    replies: &absent
      absent:
        tool: get_file_info
        args: {path: /desk/docs/b.txt}
        error: "ENOENT: no such file or directory, stat '/desk/docs/b.txt'"
      listing:
        tool: list_directory
        args: {path: /desk/docs/b.txt}
        error: "ENOENT: no such file or directory, scandir '/desk/docs/b.txt'"
    cases:
      needs no read: {expect: allow}
      through a link that leaves the server's folder:
        replies: {absent: {error: Access denied - symlink target outside allowed directories}}
        expect: deny
        rule: inside
      when the server cannot say what is there:
        replies: {absent: {error: "EIO: i/o error, stat '/desk/docs/b.txt'"}}
        expect: unknown
        missing: entry
      in a narrower folder: {context: {folder: /desk/docs}, expect: allow}
      with a slash at the folder's end: {context: {folder: /desk/docs/}, expect: allow}
      with a blank folder: {context: {folder: ""}, expect: deny, rule: inside}
      beside a narrower folder: {context: {folder: /desk/doc}, expect: deny, rule: inside}
      through a link that leaves a narrower folder:
        context: {folder: /desk/docs}
        replies: {listing: {error: "ENOENT: no such file or directory, scandir '/desk/src/b.txt'"}}
        expect: deny
        rule: inside

  creating a directory:
    call: create_directory
    args: {path: /desk/docs/b.txt}
    replies: *absent
    cases:
      inside: {expect: allow}
      outside: {context: {folder: /desk/src}, expect: deny, rule: inside}

  moving:
    call: move_file
    args: {source: /desk/a.txt, destination: /desk/docs/b.txt}
    replies: *absent
    cases:
      to a free name: {expect: allow}
      onto a file:
        args: {source: /desk/docs/b.txt, destination: /desk/a.txt}
        expect: deny
        rule: overwrites_nothing
      out of the server's folder:
        replies: {absent: {error: Access denied - path outside allowed directories}}
        expect: deny
        rule: inside
