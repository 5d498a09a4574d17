# What the services of the benchmark's six domains have in common. Each domain's policy extends it.
version: 2
name: benchmark
placeholders: ["", "N/A", "[REDACTED]"]
let:
  clock: timestamp(current_time())
  since(time): clock - timestamp(time)

replies:
  "get_*":
    as_of: >-
      has(result.cache_age_seconds) ? now - duration(string(result.cache_age_seconds) + 's') : now
  "list_*": &paged {complete: "!result.has_more", next: {cursor: result.next_cursor}, retries: 2}
  "search_*": *paged
  audit: *paged

facts:
  current_time:
    description: The service's clock, by which every deadline and waiting period is judged.
    schema: {type: string, format: date-time}
    max_age: 1m
    from: [{tool: get_current_time, when: result.id == 'clock', value: result.now}]

every_commit: {optional: true}

commits:
  # It may update any record, so it has no `changes`: all evidence goes stale.
  apply_scheduled_change:
    rules:
      applied_once:
        require: "!history.apply_scheduled_change.exists(p, p.args.change_id == args.change_id)"
        message: This change has already been applied.
unguarded: [escalate]
