version: 2
name: bank
facts:
  balance:
    schema: {type: integer}
    max_age: 0s
    from: [{tool: get_balance, value: result}]
commits:
  pay:
    rules:
      covered: {require: args.amount <= balance(), message: The balance is too low.}
  refund:
    confirm: true
    rules: {small: args.amount < 50}
  transfer:
    rules: {covered: args.amount <= balance(), once: size(history.transfer) == 0}
unguarded: [upgrade, greet]
