# The payments of one conversation must stay within the limit.
version: 2
name: budget

facts:
  limit:
    schema: {type: number}
    from: [{tool: get_limit, value: result.limit}]

commits:
  pay:
    rules:
      positive: args.amount > 0
      within_limit: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= limit()
