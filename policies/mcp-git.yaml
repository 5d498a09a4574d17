# For the official git MCP server: work goes on a branch, and nothing uncommitted is thrown away.
version: 2
name: mcp-git
placeholders: ["", "N/A", "[REDACTED]"]

facts:
  head:
    description: The first line of git status, such as "On branch main".
    of: {repo_path: string}
    schema: {type: string}
    max_age: 0s  # a person may switch branches at any moment
    from:
      - tool: git_status
        parse: {regex: '\ARepository status:\n(?P<line>.+)\n'}
        value: result.line
        complete: true  # the pattern holds the end of the line
  listed:
    description: The lines of git status that name a file.
    of: {repo_path: string}
    schema: {type: array, items: {type: string}}
    max_age: 0s
    from:
      - tool: git_status
        parse: {regex: '(?s)\ARepository status:\n.+?\n(?P<rest>.+)'}
        value: result.rest.split('\n').filter(line, line.startsWith('\t')).map(line, line.trim())
        complete: true
  branches:
    of: {repo_path: string}
    schema: {type: array, items: {type: string}}
    max_age: 0s
    from:
      - tool: git_branch
        args: {repo_path: repo_path, branch_type: "'local'"}
        parse: {regex: '\A(?P<lines>(?:[*+ ] .+\n?)+)\z'}
        value: result.lines.split('\n').map(line, line.replace('* ', '').replace('+ ', '').trim())
        complete: true

# One scope for all: a repository has many spellings, and a checkout must not overtake a commit.
commits:
  git_commit:
    scope: "'git'"
    failed_on_error: error.message.contains('No changes staged for commit')
    rules:
      on_a_branch:
        require: head(args.repo_path).startsWith('On branch ')
        message: HEAD is detached, so the commit could be lost. Check out a branch first.
      not_on_main:
        require: "!head(args.repo_path).matches('(?i)^On branch (main|master)$')"
        message: Do not commit on main or master. Create a branch, check it out, and commit there.

  git_create_branch:
    scope: "'git'"
    failed_on_error: error.message.contains('Cannot create branch')
    rules:
      not_main:
        require: "!args.branch_name.matches('(?i)^(refs/heads/)?(main|master)$')"
        message: The names main and master are reserved. Choose another.

  git_checkout:
    scope: "'git'"
    failed_on_error: error.message.contains('would be overwritten by checkout')
    rules:
      local_branch:
        require: args.branch_name in branches(args.repo_path)
        message: Check out only a local branch. Create it first with git_create_branch.

  git_add:
    scope: "'git'"
    failed_on_error: error.message.contains('did not match any files')
    rules:
      on_a_branch:
        require: head(args.repo_path).startsWith('On branch ')
        message: HEAD is detached, or a rebase is under way. Check out a branch first.

  git_reset:
    scope: "'git'"
    let:
      # A file's last word stands for its name, so two files may count as one, but never one as two.
      files: listed(args.repo_path).map(line, line.split(' ').reverse()[0])
    rules:
      no_conflict:
        require: "!listed(args.repo_path).exists(line, line.matches('^(both|added by|deleted by) '))"
        message: A merge has conflicts, and a reset would forget them.
      staged_work_is_on_disk:
        require: size(files.distinct()) == size(files)
        message: A file was changed again after it was staged, so a reset would lose the staged text.

unguarded: [git_diff, git_diff_staged, git_diff_unstaged, git_log, git_show]
