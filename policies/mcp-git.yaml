# For the official git MCP server: work goes on a branch, and nothing uncommitted is thrown away.
# The server passes on what git prints, under the person's own settings. Other text gives no fact.
version: 2
name: mcp-git
placeholders: []  # a branch or a file may be called N/A

let:
  # Git quotes an escape character in a name, so each one starts a colour.
  lines(text): >-
    text.split('\x1b[').transformList(i, part, i == 0 ? part : part.split('m', 2)[1])
      .join().split('\n')
  # The short status in the words of the long one: a line for what is staged, one for what is not.
  spelt_out(line): >-
    line.matches('^(U.|.U|AA|DD)') ? ['both modified: ' + line.substring(3)] :
      regex.extractAll(line.substring(0, 2), '[A-Z]').map(mark, 'modified: ' + line.substring(3))
  # A rename names two files. Two files may count as one here, but never one as two.
  names(line): >-
    line.split(':', 2)[1].split(' (new commits')[0].split(' -> ').map(name, name.trim()).distinct()

facts:
  head:
    description: The name of the branch that is checked out, or "no branch".
    of: {repo_path: string}
    schema: {type: string}
    max_age: 0s  # a person may switch branches at any moment
    from:
      - tool: git_status
        parse:
          regex: "\\ARepository status:\\n(\\x1b[^m]*m)*([^\\w\\s] )?(\\x1b[^m]*m)*(?P<line>\
            On branch \\S+|(HEAD detached|Not currently on any|(interactive )?rebase in) .*)\\n"
        value: "result.line.startsWith('On ') ? lines(result.line)[0].substring(10) : 'no branch'"
        complete: true  # the pattern holds the end of the line
      # A short status need not name the branch.
      - tool: git_branch
        args: &local {repo_path: repo_path, branch_type: "'local'"}
        parse: {regex: '\A([+ ] .*\n)*([+ ] .* )?\* (?P<name>\S+( \w)?)'}
        value: "result.name.contains(' ') ? 'no branch' : lines(result.name)[0]"
        complete: true
  listed:
    description: 'What git status says of each tracked file, such as "modified: a.txt".'
    of: {repo_path: string}
    schema:
      type: array
      items:
        type: string
        pattern: '^(modified|new file|deleted|renamed|copied|typechange|both \w+|\w+ by \w+): '
    max_age: 0s
    from:
      - tool: git_status
        parse:
          regex: "\\ARepository status:\\n(\\x1b[^m]*m)*([^\\w\\s] )?(\\x1b[^m]*m)*\
            (On branch|HEAD detached|Not currently on any|(interactive )?rebase in) .*\\n\
            (?s)(?P<tracked>.+?)(\\n(\\x1b[^m]*m)*([^\\w\\s] )?Untracked files:|\\z)"
        value: >-
          lines(result.tracked).filter(line, line.matches(r'^\W?\t')).map(line, line.split('\t')[1])
        complete: true
      - tool: git_status
        parse:
          regex: "\\ARepository status:\\n(?P<short>\
            (((\\x1b[^m]*m)*[ MTADRCUm?!#]){2}(\\x1b[^m]*m)* [^\\t\\n]+(\\n|\\z))+)\\z"
        value: lines(result.short).filter(line, line != '').map(line, spelt_out(line)).flatten()
        complete: true
  branches:
    of: {repo_path: string}
    schema: {type: array, items: {type: string}}
    max_age: 0s
    from:
      - tool: git_branch
        args: *local
        parse: {regex: '\A(?P<list>(?:[*+ ] .+\n?)+)\z'}
        # The names may stand in columns. "(HEAD detached …)" and "alias -> main" are not names.
        value: (' ' + lines(result.list).join('  ')).replace(' * ', '  ').replace(' + ', '  ')
            .split('  ').filter(it, it.matches('^ ?[^ ]+$')).map(it, it.replace(' ', ''))
        complete: true

every_commit:
  scope: "'git'"  # a repository has many spellings, and a checkout must not overtake a commit

commits:
  git_commit:
    failed_on_error: error.message.startsWith('No changes staged for commit')
    rules:
      on_a_branch: &on_a_branch
        require: head(args.repo_path) != 'no branch'
        message: HEAD is detached, or a rebase is under way. Check out a branch first.
      not_on_main:
        require: "!head(args.repo_path).matches('(?i)^(heads/)?(main|master)$')"
        message: Do not commit on main or master. Create a branch, check it out, and commit there.

  git_add:
    failed_on_error: "error.message.contains(\"\\n  stderr: 'fatal: pathspec \")"
    rules: {on_a_branch: *on_a_branch}

  git_create_branch:
    failed_on_error: error.message.startsWith('Cannot create branch')
    rules:
      not_main:
        require: "!args.branch_name.matches('(?i)^((refs/)?heads/)?(main|master)$')"
        message: The names main and master are reserved. Choose another.

  git_checkout:
    failed_on_error: "error.message.matches(r\"\\n  stderr: 'error: .* overwritten by checkout:\")"
    rules:
      local_branch:
        require: args.branch_name in branches(args.repo_path)
        message: Check out only a local branch. Create it first with git_create_branch.

  git_reset:
    let:
      files: listed(args.repo_path).map(line, names(line)).flatten()
    rules:
      no_conflict:
        require: "!listed(args.repo_path).exists(it, it.matches('^(both|added by|deleted by) '))"
        message: A merge has conflicts, and a reset would forget them.
      staged_work_is_on_disk:
        require: size(files.distinct()) == size(files)
        message: A file was changed again after it was staged, so a reset would lose staged text.

unguarded: [git_diff, git_diff_staged, git_diff_unstaged, git_log, git_show]
