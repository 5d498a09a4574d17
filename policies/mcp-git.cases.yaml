# Run with: episem-guard test policies/mcp-git.yaml
version: 1

replies:
  git_status:
    args: {repo_path: /repo}
    result: "Repository status:\nOn branch fix\nChanges to be committed:\n\tmodified:   a.txt\n"

groups:
  committing:
    call: git_commit
    args: {repo_path: /repo, message: Fix it}
    cases:
      on a branch: {expect: allow}
      on a branch whose name starts with main:
        replies: {git_status: {result: "Repository status:\nOn branch main-fix\nnothing to commit"}}
        expect: allow
      on main:
        replies: {git_status: {result: "Repository status:\nOn branch main\nnothing to commit"}}
        expect: deny
        rule: not_on_main
      on master, as a file system that ignores case allows it to be spelt:
        replies: {git_status: {result: "Repository status:\nOn branch Master\nnothing to commit"}}
        expect: deny
        rule: not_on_main
      on a branch, in colour:
        set: {git_status: "Repository status:\n\e[34mOn branch \e[m\e[32mfix\e[m\nnothing to commit"}
        expect: allow
      on main, in colour:
        set: {git_status: "Repository status:\nOn branch \e[1;32mmain\e[m\nnothing to commit"}
        expect: deny
        rule: not_on_main
      a short status names no branch:
        set: {git_status: "Repository status:\nM  a.txt\n?? b.txt"}
        expect: unknown
        missing: head
      the list of branches does:
        set: {git_status: "Repository status:\nM  a.txt\n?? b.txt"}
        replies: {git_branch: {args: {repo_path: /repo, branch_type: local}, result: "  fix\n* main"}}
        expect: deny
        rule: not_on_main
      in another language:
        set: {git_status: "Repository status:\nAuf Branch main\nnichts zu committen"}
        expect: unknown
        missing: head
      detached:
        replies: {git_status: {result: "Repository status:\nHEAD detached at 1a2b3c4\nnothing"}}
        expect: deny
        rule: on_a_branch
      the status is cut off in the branch's name:
        replies: {git_status: {result: "Repository status:\nOn branch ma"}}
        expect: unknown
        missing: head
      the status is an error's text:
        replies: {git_status: {result: "fatal: not a git repository"}}
        expect: unknown
        missing: head

  staging:
    call: git_add
    args: {repo_path: /repo, files: [a.txt]}
    cases:
      on a branch: {expect: allow}
      during a rebase:
        replies: {git_status: {result: "Repository status:\nrebase in progress; onto 1a2b\nYou are"}}
        expect: deny
        rule: on_a_branch

  branching:
    call: git_create_branch
    args: {repo_path: /repo, branch_name: fix}
    cases:
      a new name: {expect: allow}
      main: {args: {branch_name: main}, expect: deny, rule: not_main}

  switching:
    call: git_checkout
    args: {repo_path: /repo, branch_name: fix}
    replies:
      git_branch: {args: {repo_path: /repo, branch_type: local}, result: "  fix\n* main\n+ other"}
    cases:
      to a branch: {expect: allow}
      to main: {args: {branch_name: main}, expect: allow}
      to a commit: {args: {branch_name: 1a2b3c4}, expect: deny, rule: local_branch}

  unstaging:
    call: git_reset
    args: {repo_path: /repo}
    cases:
      what is also on disk: {expect: allow}
      a file that was changed again:
        replies:
          git_status:
            result: "Repository status:\nOn branch fix\n\tnew file:   a.txt\n\n\tmodified:   a.txt\n"
        expect: deny
        rule: staged_work_is_on_disk
      the same, in a short status:
        set: {git_status: "Repository status:\n## fix\nAM a.txt"}
        expect: deny
        rule: staged_work_is_on_disk
      a line that git does not print:
        set: {git_status: "Repository status:\nOn branch fix\n\tgeändert:   a.txt\n"}
        expect: unknown
        missing: listed
      a conflict:
        replies:
          git_status: {result: "Repository status:\nOn branch fix\n\tboth modified:   a.txt\n"}
        expect: deny
        rule: no_conflict
